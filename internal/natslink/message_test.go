package natslink

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
)

func TestAssemblerDropsWhatIsIncompleteOrTooLarge(t *testing.T) {
	a := Assembler{MaxBytes: 10}
	var got []string
	for _, part := range [][2]string{{"a 0 4", "ab"}, {"lost 0 6", "xx"}, {"b 0 1", "!"}, {"lost 4 6", "xx"}, {"a 2 4", "cd"}, {"large 0 11", "x"}, {"", "not ours"}} {
		message, complete, err := a.Add(&nats.Msg{Header: nats.Header{partHeader: {part[0]}}, Data: []byte(part[1])})
		assert.Equal(t, part[0] == "large 0 11", err != nil)
		if complete {
			got = append(got, string(message.Body))
		}
	}
	assert.Equal(t, []string{"!", "abcd"}, got)
	assert.Zero(t, a.held)
}

func TestBadURLIsReportedWithoutItsPassword(t *testing.T) {
	_, err := Connect("nats://user:hunter2@127.0.0.1:port")
	assert.ErrorContains(t, err, "write a URL such as")
	assert.NotContains(t, err.Error(), "hunter2")
}
