package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/discovery"
	"github.com/fusebox/fusebox/metrics"
)

// A rollup carries no list of instances. When somebody wants one, it is put together from this
// program's own, the turbines' that it follows, and those of its peers in a shared fleet.

// Instance is one target, or with Command set, one command on it.
type Instance struct {
	ID           string          `json:"id"`
	State        aggregate.State `json:"state"`
	Error        string          `json:"error"`
	LastEvent    *time.Time      `json:"lastEvent,omitzero"`
	Events       int64           `json:"events,omitzero"`
	BrokenEvents int64           `json:"brokenEvents,omitzero"`
	LastBroken   string          `json:"lastBroken,omitzero"`
	*Command
}

// question asks for a cluster's instances, or for one command on each.
type question struct {
	Cluster, Command string
	// Search keeps the instances whose ids have it in them.
	Search string
	Limit  int
}

// details is the answer to a question, and also most of the instances route's reply.
type details struct {
	Instances []Instance `json:"instances"`
	// States counts the instances by state, before the search and the limit.
	States    map[aggregate.State]int `json:"states"`
	Providers []Provider              `json:"providers"`
	Turbines  []Instance              `json:"turbines"`
	// Partial means that some turbine did not answer, or a share is missing.
	Partial bool `json:"partial"`
}

func (d *details) add(other *details) {
	d.Instances, d.Turbines, d.Partial = append(d.Instances, other.Instances...), append(d.Turbines, other.Turbines...), d.Partial || other.Partial
	for state, n := range other.States {
		d.States[state] += n
	}
	for _, p := range other.Providers {
		if !slices.Contains(d.Providers, p) {
			d.Providers = append(d.Providers, p)
		}
	}
}

// narrow sorts the instances worst first, and keeps those that were asked for.
func (d *details) narrow(q question) {
	seen, search := map[string]bool{}, strings.ToLower(q.Search)
	// During a handover two turbines can list one instance.
	d.Instances = slices.DeleteFunc(d.Instances, func(in Instance) bool {
		again := seen[in.ID]
		seen[in.ID] = true
		return again || !strings.Contains(strings.ToLower(in.ID), search) || (q.Command != "" && in.Command == nil)
	})
	slices.SortFunc(d.Instances, worstFirst)
	d.Instances = d.Instances[:min(len(d.Instances), q.Limit)]
}

var stateRank = map[aggregate.State]int{aggregate.Down: 0, aggregate.Stale: 1, aggregate.Connecting: 2, aggregate.Up: 3}

func worstFirst(a, b Instance) int {
	if a.Command == nil || b.Command == nil {
		return cmp.Or(stateRank[a.State]-stateRank[b.State], min(1, len(b.Error))-min(1, len(a.Error)), strings.Compare(a.ID, b.ID))
	}
	p99 := func(in Instance) float64 { return *cmp.Or(in.Latency.P99Ms, new(float64)) }
	return cmp.Or(cmp.Compare(b.OpenHosts, a.OpenHosts), cmp.Compare(b.ErrorPercent, a.ErrorPercent), cmp.Compare(p99(b), p99(a)), strings.Compare(a.ID, b.ID))
}

// gather answers a question for the whole fleet.
func (s *Server) gather(ctx context.Context, q question) *details {
	d := s.own(ctx, q)
	if s.AskPeers != nil {
		asked, _ := json.Marshal(q) // Numbers and strings cannot fail.
		answers, complete := s.AskPeers(ctx, asked)
		for _, answer := range answers {
			var theirs details
			if json.Unmarshal(answer, &theirs) != nil {
				complete = false
			}
			d.add(&theirs)
		}
		d.Partial = d.Partial || !complete || s.Aggregator.Gap() != ""
		d.narrow(q)
	}
	return d
}

// Answer replies to a peer's question.
func (s *Server) Answer(asked []byte) []byte {
	var q question
	if json.Unmarshal(asked, &q) != nil || q.Limit < 1 {
		return nil
	}
	answer, _ := json.Marshal(s.own(context.Background(), q))
	return answer
}

func (s *Server) own(ctx context.Context, q question) *details {
	d := &details{Instances: []Instance{}, Turbines: []Instance{}, States: map[aggregate.State]int{}, Providers: s.providers()}
	cluster := s.Aggregator.Cluster(q.Cluster)
	if cluster == nil {
		return d
	}
	var turbines []discovery.Target
	if q.Command == "" {
		turbines = d.listInstances(cluster)
	} else {
		var hosts []aggregate.HostSeries
		hosts, turbines = cluster.Hosts(metrics.Key{Kind: metrics.Command, Name: q.Command})
		for i := range hosts {
			d.Instances = append(d.Instances, Instance{ID: hosts[i].ID, State: aggregate.Up, Command: new(newCommand(&hosts[i].Series))})
		}
	}
	answers := make([]details, len(turbines))
	var asking sync.WaitGroup
	for i, turbine := range turbines {
		asking.Go(func() { answers[i].Partial = s.askTurbine(ctx, turbine, q, &answers[i]) != nil || answers[i].Partial })
	}
	asking.Wait()
	for i := range answers {
		d.add(&answers[i])
	}
	d.narrow(q)
	return d
}

// listInstances returns the turbines whose own instances belong in the list.
func (d *details) listInstances(cluster *aggregate.Cluster) (turbines []discovery.Target) {
	for _, status := range cluster.Instances() {
		in := Instance{
			ID: status.ID, State: status.State, Error: status.Problem, LastEvent: timeIfKnown(status.LastHeard),
			Events: status.Events, BrokenEvents: status.Broken, LastBroken: aggregate.Explain(status.LastBroken),
		}
		if status.Target.Turbine != nil {
			d.Turbines = append(d.Turbines, in)
			if status.Counted {
				turbines = append(turbines, status.Target)
			}
		}
		// One that is pulled and pushes too is listed once.
		if standingBy := status.State == aggregate.Up && !status.Counted; status.State != aggregate.Up ||
			(status.Target.Turbine == nil && (!standingBy || status.Target.URL != nil)) {
			d.Instances = append(d.Instances, in)
			d.States[in.State]++
		}
	}
	return turbines
}

const (
	turbineLimit  = 4 * time.Second
	maxReplyBytes = 128 << 20
)

func (s *Server) askTurbine(ctx context.Context, turbine discovery.Target, q question, into *details) error {
	ctx, cancel := context.WithTimeout(ctx, turbineLimit)
	defer cancel()
	route, query := "instances", turbine.Turbine.Query()
	if q.Command != "" {
		route = "command"
		query.Set("name", q.Command)
	}
	query.Set("search", q.Search)
	query.Set("limit", strconv.Itoa(q.Limit))
	address := turbine.Turbine.JoinPath("api/v1/clusters", url.PathEscape(q.Cluster), route)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	response, err := cmp.Or(turbine.Client, s.Client).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(into)
	case http.StatusNotFound:
		return nil // None of its hosts has the command.
	}
	return fmt.Errorf("answered %s", response.Status)
}
