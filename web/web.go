// Package web is the dashboard's page. The templates and static files are embedded,
// so the program needs nothing beside it.
package web

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"

	"github.com/labstack/echo/v4"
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

// Mount adds the page and its files to a router. The page expects the routes of docs/api.md beside it.
func Mount(router *echo.Echo) {
	page := template.Must(template.ParseFS(templateFiles, "templates/*.html"))
	router.Match([]string{http.MethodGet, http.MethodHead}, "/", func(c echo.Context) error {
		var html bytes.Buffer
		if err := page.ExecuteTemplate(&html, "index.html", struct{ Cluster string }{c.QueryParam("cluster")}); err != nil {
			return err
		}
		c.Response().Header().Set("Content-Security-Policy", contentPolicy)
		return c.HTMLBlob(http.StatusOK, html.Bytes())
	})
	router.StaticFS("/static", echo.MustSubFS(staticFiles, "static"))
}
