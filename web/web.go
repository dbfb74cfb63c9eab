// Package web is the dashboard's page and the WebSocket that keeps it live. The templates
// and static files are embedded, so the program needs nothing beside it.
package web

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/fusebox/fusebox/aggregate"
	"github.com/fusebox/fusebox/internal/api"
)

var (
	//go:embed static
	staticFiles embed.FS
	//go:embed templates
	templateFiles embed.FS
)

// contentPolicy keeps a name from a stream harmless even if it were ever taken for markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'"

// Mount adds the page, its files and its WebSocket to a router. A viewer who sends a message
// of more than maxIncoming bytes is dropped.
func Mount(router *echo.Echo, server *api.Server, maxIncoming int64) {
	page := template.Must(template.ParseFS(templateFiles, "templates/*.html"))
	router.Match(api.Read, "/", func(c echo.Context) error {
		var html bytes.Buffer
		if err := page.ExecuteTemplate(&html, "index.html", struct{ Cluster string }{c.QueryParam("cluster")}); err != nil {
			return err
		}
		c.Response().Header().Set("Content-Security-Policy", contentPolicy)
		return c.HTMLBlob(http.StatusOK, html.Bytes())
	})
	router.StaticFS("/static", echo.MustSubFS(staticFiles, "static"))
	router.GET("/ws", api.PerCluster(server.Aggregator, func(cluster *aggregate.Cluster) echo.HandlerFunc {
		return socketHandler(server, cluster, maxIncoming)
	}))
}
