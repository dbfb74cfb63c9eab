package fleet

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/metrics"
)

// Each member publishes its share on shareTopic, as a native stream for each cluster. One that has missed
// a message asks on the sender's catchUpTopic, and is answered on a shareTopic of its own.
const shareTopic, catchUpTopic = "share", "catchup"

// share is the latest that another member has published of the instances in some slots.
type share struct {
	shareHeading
	arrivedAt time.Time
	// rollups is nil while we are behind, which we have been since behindSince.
	rollups     map[string]*metrics.Snapshot
	behindSince time.Time
}

// shareHeading is a message's first line. The events of each of Streams follow, in that order.
// Turbines of different releases meet during an upgrade. One that cannot read the events must not find
// the slots either, or it would take them for counted: so their name in JSON changes with the encoding.
type shareHeading struct {
	Streams []shareStream `json:"streams"`
	// OnlyBacklog marks a message that is no share, but has deltas for a member that is catching up.
	OnlyBacklog bool      `json:"onlyBacklog,omitempty"`
	Slots       slots.Set `json:"slots2"`
	// Claims is left out unless it is the first of its version, or the reader is catching up.
	Claims        aggregate.Claims `json:"claims,omitzero"`
	ClaimsVersion int64            `json:"claimsVersion"`
	// ListHash is that of all the targets that the member knows of, in any slot.
	ListHash uint64 `json:"listing"`
	// See Member.awaitsPushes.
	HasNewSlots bool `json:"hasNewSlots,omitempty"`
	HasPushers  bool `json:"hasPushers,omitempty"`
}

type shareStream struct {
	Cluster string `json:"cluster"`
	Bytes   int    `json:"bytes"`
	// OnlyDeltas means that the member has no more of the cluster than its last deltas.
	OnlyDeltas bool `json:"onlyDeltas,omitempty"`
	events     []byte
}

func (h *shareHeading) encode() []byte {
	for i := range h.Streams {
		h.Streams[i].Bytes = len(h.Streams[i].events)
	}
	body, _ := json.Marshal(h) // Numbers and strings cannot fail.
	body = append(body, '\n')
	for _, stream := range h.Streams {
		body = append(body, stream.events...)
	}
	return body
}

func decodeShare(body []byte) (h shareHeading, err error) {
	line, events, _ := bytes.Cut(body, []byte("\n"))
	if err := json.Unmarshal(line, &h); err != nil {
		return h, err
	}
	if h.Streams == nil {
		return h, errors.New("it is from the first release; upgrade all the turbines of a fleet together")
	}
	for i, stream := range h.Streams {
		if stream.Bytes < 0 || stream.Bytes > len(events) {
			return h, errors.New("a share lacks one of its clusters")
		}
		h.Streams[i].events, events = events[:stream.Bytes], events[stream.Bytes:]
	}
	return h, nil
}
