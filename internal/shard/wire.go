package shard

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/slots"
	"github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

// shareHeading is a share's first line. A native event for each cluster follows, in this order.
type shareHeading struct {
	Slots    slots.Set `json:"slots"`
	Clusters []string  `json:"clusters"`
	Pulled   []string  `json:"pulled,omitempty"`
	Listing  uint64    `json:"listing"`
}

var eventEnd = []byte("\n\n")

func encodeShare(share *aggregate.Share) []byte {
	heading := shareHeading{Slots: share.Slots, Pulled: share.Pulled, Listing: share.Listing}
	var events []byte
	for name, snapshot := range share.Clusters {
		heading.Clusters, events = append(heading.Clusters, name), append(events, stream.Encode(snapshot)...)
	}
	line, _ := json.Marshal(heading) // Numbers and strings cannot fail.
	return append(append(line, '\n'), events...)
}

func decodeShare(body []byte, limits *stream.Limits) (*aggregate.Share, error) {
	line, events, _ := bytes.Cut(body, []byte("\n"))
	var heading shareHeading
	if err := json.Unmarshal(line, &heading); err != nil {
		return nil, err
	}
	share := &aggregate.Share{Slots: heading.Slots, Clusters: map[string]*metrics.Snapshot{}, Pulled: heading.Pulled, Listing: heading.Listing}
	for _, name := range heading.Clusters {
		event, rest, found := bytes.Cut(events, eventEnd)
		events = rest
		if !found {
			return nil, errors.New("a share lacks one of its clusters")
		}
		var err error
		share.Clusters[name], err = stream.Decode(event, limits)
		if err != nil {
			return nil, err
		}
	}
	return share, nil
}
