package api

import (
	"encoding/csv"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/cmd/internal/history"
	"github.com/fusebox/fusebox/metrics"
)

// Point is one command over a stretch of time.
type Point struct {
	Time           time.Time `json:"time"`
	Seconds        int64     `json:"seconds"`
	OpenSeconds    int64     `json:"openSeconds"`
	Calls          float64   `json:"calls"`
	Errors         float64   `json:"errors"`
	CallsPerSecond float64   `json:"callsPerSecond"`
	ErrorPercent   float64   `json:"errorPercent"`
	// PerSecond is the rate of each outcome.
	PerSecond struct {
		Success        float64 `json:"success"`
		Failure        float64 `json:"failure"`
		Timeout        float64 `json:"timeout"`
		Rejected       float64 `json:"rejected"`
		ShortCircuited float64 `json:"shortCircuited"`
		BadRequest     float64 `json:"badRequest"`
	} `json:"perSecond"`
	Latency      Latency `json:"latency"`
	Hosts        int64   `json:"hosts"`
	OpenHosts    int64   `json:"openHosts"`
	MissingHosts int64   `json:"missingHosts"`
	Partial      bool    `json:"partial"`
	WorstHost    string  `json:"worstHost"`
	SlowestHost  string  `json:"slowestHost"`
}

func newPoint(stored *history.Point) Point {
	p := Point{
		Time: stored.Time.UTC(), Seconds: stored.Seconds, OpenSeconds: stored.OpenSeconds, Hosts: stored.Hosts, OpenHosts: stored.OpenHosts,
		MissingHosts: stored.MissingHosts, Partial: stored.Partial, WorstHost: stored.Worst, SlowestHost: stored.Slowest,
	}
	seconds := float64(max(1, stored.Seconds))
	rate := func(outcomes metrics.OutcomeSet) float64 { return stored.Count(outcomes) / seconds }
	p.Calls, p.Errors, p.CallsPerSecond = stored.Count(metrics.Calls), stored.Count(metrics.Errors), rate(metrics.Calls)
	if p.Calls > 0 {
		p.ErrorPercent = 100 * p.Errors / p.Calls
	}
	r := &p.PerSecond
	r.Success, r.BadRequest = rate(metrics.Success.Only()), rate(metrics.BadRequest.Only())
	r.Failure, r.Timeout = rate(metrics.Failure.Only()), rate(metrics.Timeout.Only())
	r.Rejected, r.ShortCircuited = rate(metrics.Rejections), rate(metrics.ShortCircuited.Only())
	l := &p.Latency
	l.Exact = !stored.Estimated
	for i, millis := range []**float64{&l.MeanMs, &l.P50Ms, &l.P90Ms, &l.P99Ms, &l.MaxMs} {
		if micros := stored.Latency[i]; micros >= 0 {
			*millis = new(float64(micros) / 1000)
		}
	}
	return p
}

// timeRange reads from and to, each a time or a duration before now.
func (s *Server) timeRange(c echo.Context, usual time.Duration) (from, to time.Time, err error) {
	now := time.Now()
	read := func(name string, unset time.Time) time.Time {
		// A + in a query that was not escaped arrives as a space.
		text := strings.ReplaceAll(c.QueryParam(name), " ", "+")
		if ago, notADuration := time.ParseDuration(text); notADuration == nil {
			return now.Add(-ago.Abs())
		}
		t, notATime := time.Parse(time.RFC3339, text)
		if text == "" {
			return unset
		} else if notATime != nil {
			err = refuse(http.StatusBadRequest, "%s: expected a time such as 2027-01-31T09:00:00Z, or how long ago, such as 90m", name)
		}
		return t
	}
	to = read("to", now)
	from = read("from", to.Add(-usual))
	switch {
	case err != nil:
	case from.After(to):
		err = refuse(http.StatusBadRequest, "from is after to")
	case to.Sub(from) > s.MaxRange:
		err = refuse(http.StatusBadRequest, "refused: the range is too long (limits.historyRange is %s)", s.MaxRange)
	}
	return from.UTC(), to.UTC(), err
}

// History is the history route's reply.
type History struct {
	From        time.Time `json:"from"`
	To          time.Time `json:"to"`
	StepSeconds float64   `json:"stepSeconds"`
	Points      []Point   `json:"points"`
	Problem     string    `json:"problem"`
}

func (s *Server) readHistory(c echo.Context, cluster *aggregate.Cluster) (*History, error) {
	from, to, err := s.timeRange(c, 10*time.Minute)
	if err != nil {
		return nil, err
	} else if c.QueryParam("command") == "" {
		return nil, refuse(http.StatusBadRequest, "name the command, as in ?command=GetUser")
	}
	points, step, err := s.History.Points(cluster.Name(), c.QueryParam("command"), from, to)
	if err != nil {
		return nil, refuse(http.StatusInternalServerError, "history: %v", err)
	}
	return &History{from, to, step.Seconds(), convert(points, newPoint), s.History.Problem()}, nil
}

func (s *Server) history(c echo.Context, cluster *aggregate.Cluster) error {
	reply, err := s.readHistory(c, cluster)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, reply)
}

func (s *Server) historyCSV(c echo.Context, cluster *aggregate.Cluster) error {
	reply, err := s.readHistory(c, cluster)
	if err != nil {
		return err
	}
	rows := [][]string{strings.Fields(`time cluster command seconds openSeconds calls errors callsPerSecond errorPercent
		meanMs p50Ms p90Ms p99Ms maxMs exact hosts openHosts missingHosts worstHost slowestHost`)}
	numbers := func(values ...*float64) []string {
		return convert(values, func(value **float64) string {
			if *value == nil {
				return ""
			}
			return strconv.FormatFloat(math.Round(**value*1e6)/1e6, 'f', -1, 64)
		})
	}
	whole := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, p := range reply.Points {
		l := &p.Latency
		rows = append(rows, slices.Concat(
			[]string{p.Time.Format(time.RFC3339), asText(cluster.Name()), asText(c.QueryParam("command")), whole(p.Seconds), whole(p.OpenSeconds)},
			numbers(&p.Calls, &p.Errors, &p.CallsPerSecond, &p.ErrorPercent, l.MeanMs, l.P50Ms, l.P90Ms, l.P99Ms, l.MaxMs),
			[]string{strconv.FormatBool(l.Exact), whole(p.Hosts), whole(p.OpenHosts), whole(p.MissingHosts), asText(p.WorstHost), asText(p.SlowestHost)}))
	}
	c.Response().Header().Set("Content-Type", "text/csv; charset=utf-8")
	c.Response().Header().Set("Content-Disposition", `attachment; filename="fusebox-history.csv"`)
	return csv.NewWriter(c.Response()).WriteAll(rows)
}

// asText keeps a spreadsheet from taking a name for a formula.
func asText(name string) string {
	if start := strings.TrimLeft(name, " "); start != "" && strings.ContainsRune("=+-@\t\r\n", rune(start[0])) {
		return "'" + name
	}
	return name
}

// Transition is a circuit that opened or closed on one instance.
type Transition struct {
	Time     time.Time `json:"time"`
	Command  string    `json:"command"`
	Instance string    `json:"instance"`
	Open     bool      `json:"open"`
}

func (s *Server) transitions(c echo.Context, cluster *aggregate.Cluster) error {
	const most = 100_000
	from, to, err := s.timeRange(c, 24*time.Hour)
	if err != nil {
		return err
	}
	limit, err := limitParam(c, 1000)
	if err != nil {
		return err
	}
	found, more, err := s.History.Transitions(history.Filter{Cluster: cluster.Name(), Command: c.QueryParam("command"), From: from, To: to, Limit: min(limit, most)})
	if err != nil {
		return refuse(http.StatusInternalServerError, "history: %v", err)
	}
	return c.JSON(http.StatusOK, object{"from": from, "to": to, "more": more, "transitions": convert(found, func(t *history.Transition) Transition {
		return Transition{t.At.UTC(), t.Command, t.Instance, t.Open}
	})})
}
