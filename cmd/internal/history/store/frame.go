package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// A frame is the marker, the length of its content, a checksum of that length, a checksum of the
// content, and then the content. The marker lets a reader find the next frame after a damaged one.
const (
	frameMarker      = "\xf5FBH"
	frameHeaderBytes = len(frameMarker) + 12
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

func appendFrame(b, content []byte) []byte {
	b = binary.BigEndian.AppendUint32(append(b, frameMarker...), uint32(len(content)))
	b = binary.BigEndian.AppendUint32(b, checksum(b[len(b)-4:]))
	return append(binary.BigEndian.AppendUint32(b, checksum(content)), content...)
}

type frameState uint8

const (
	frameWhole frameState = iota
	// frameUnfinished is what a crash in the middle of a write leaves.
	frameUnfinished
	frameDamaged
)

// readFrame returns the content of the frame with which b starts.
func readFrame(b []byte) ([]byte, frameState) {
	if len(b) < frameHeaderBytes {
		return nil, frameUnfinished
	}
	numbers, rest := b[len(frameMarker):], b[frameHeaderBytes:]
	length := binary.BigEndian.Uint32(numbers)
	switch {
	case string(b[:len(frameMarker)]) != frameMarker || checksum(numbers[:4]) != binary.BigEndian.Uint32(numbers[4:]):
		return nil, frameDamaged
	case int64(length) > int64(len(rest)):
		return nil, frameUnfinished
	case checksum(rest[:length]) != binary.BigEndian.Uint32(numbers[8:]):
		return nil, frameDamaged
	}
	return rest[:length], frameWhole
}

// readFrames returns the content of each frame, with nil for a damaged one, and where an unfinished last
// one starts.
func readFrames(b []byte) (contents [][]byte, end int, damaged bool) {
	for end < len(b) {
		content, state := readFrame(b[end:])
		switch state {
		case frameWhole:
			contents, end = append(contents, content), end+frameHeaderBytes+len(content)
		case frameUnfinished:
			return contents, end, damaged
		case frameDamaged:
			contents = append(contents, nil)
			next := bytes.Index(b[end+1:], []byte(frameMarker))
			if next < 0 {
				return contents, len(b), true
			}
			end, damaged = end+1+next, true
		}
	}
	return contents, end, damaged
}
