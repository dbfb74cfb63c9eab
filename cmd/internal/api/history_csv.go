package api

import (
	"encoding/csv"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
)

// csvColumns may only grow at its end.
var csvColumns = strings.Fields(`time cluster command seconds openSeconds calls errors callsPerSecond errorPercent
	meanMs p50Ms p90Ms p99Ms maxMs exact hosts openHosts missingHosts worstHost slowestHost stepSeconds partial estimated`)

func (s *Server) historyCSV(c echo.Context, cluster string) error {
	reply, err := s.readHistory(c, cluster)
	if err != nil {
		return err
	}
	rows := [][]string{csvColumns}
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
			[]string{p.Time.Format(time.RFC3339), asText(cluster), asText(c.QueryParam("command")), whole(p.Seconds), whole(p.OpenSeconds)},
			numbers(&p.Calls, &p.Errors, &p.CallsPerSecond, &p.ErrorPercent, l.MeanMs, l.P50Ms, l.P90Ms, l.P99Ms, l.MaxMs),
			[]string{strconv.FormatBool(l.Exact), whole(p.Hosts), whole(p.OpenHosts), whole(p.MissingHosts), asText(p.WorstHost), asText(p.SlowestHost)},
			[]string{whole(reply.StepSeconds), strconv.FormatBool(p.Partial), strconv.FormatBool(p.Estimated)}))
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
