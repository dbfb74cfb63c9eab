package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
	"github.com/fusebox/fusebox/stream"
)

// makeCertificate returns one for 127.0.0.1 that is its own authority, and serves clients too.
func makeCertificate(t *testing.T) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return testkit.File(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))),
		testkit.File(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

func mutualTLS(t *testing.T, certFile, keyFile string) *tls.Config {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	require.NoError(t, err)
	authorities := x509.NewCertPool()
	authorities.AddCert(pair.Leaf)
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: authorities, RootCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert}
}

// authorizing adds an Authorization header, unless it is empty.
type authorizing struct {
	header string
	next   http.RoundTripper
}

func (a authorizing) RoundTrip(request *http.Request) (*http.Response, error) {
	if a.header != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", a.header)
	}
	return a.next.RoundTrip(request)
}

func clientWith(t *testing.T, caFile, authorization string) *http.Client {
	certificate, err := os.ReadFile(caFile)
	require.NoError(t, err)
	authorities := x509.NewCertPool()
	require.True(t, authorities.AppendCertsFromPEM(certificate))
	return &http.Client{Transport: authorizing{authorization, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities}, DisableKeepAlives: true}}}
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

var upgrade = []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="}

func TestTLSAndLoginsAlongTheWholeChain(t *testing.T) {
	t.Parallel()
	certFile, keyFile := makeCertificate(t)
	handler := stream.Handler(serviceWith("Get", ms, m.Counts{m.Success: 5}))
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == secret {
			handler.ServeHTTP(w, r)
		}
	}))
	service.TLS, service.Config.ErrorLog = mutualTLS(t, certFile, keyFile), nil
	service.StartTLS()
	t.Cleanup(service.Close)
	secretFile := testkit.File(t, "secret", "\uFEFF"+secret+"\r\n")
	hash, err := bcrypt.GenerateFromPassword([]byte(secret), bcrypt.MinCost)
	require.NoError(t, err)

	turbine := start(t, "turbine", "--tls-cert", certFile, "--tls-key", keyFile, "--token-file", secretFile, "--config", testkit.File(t, "turbine.yml", fmt.Sprintf(
		"clusters: {default: {targets: ['%s/untrusted', {url: '%[1]s/?token=%s', auth: {username: u, passwordFile: %q, caFile: %q, certFile: %[4]q, keyFile: %q}}]}}",
		service.URL, secret, secretFile, certFile, keyFile)))
	dashboard := start(t, "dashboard", "--accept-push", "--tls-cert", certFile, "--tls-key", keyFile, "--users-file", testkit.File(t, "users", "# on call\nops:"+string(hash)),
		"--turbine", "https://"+turbine.Address, "--config", testkit.File(t, "dashboard.yml", fmt.Sprintf("auth: {tokenFile: %q, caFile: %q}", secretFile, certFile)))
	base, user := "https://"+dashboard.Address, clientWith(t, certFile, basic("ops", secret))
	testkit.Eventually(t, func(t *assert.CollectT) {
		_, instances := get(t, user, base+"/api/v1/clusters/default/instances")
		assert.Regexp(t, `certificate error.*"state":"up"`, instances)
	})

	for route := range strings.FieldsSeq(`/ /static/main.js /ws /turbine.stream /metrics /clusters /api/v1/clusters /api/v1/clusters/default/instances
		/api/v1/clusters/default/command?name=Get /api/v1/clusters/default/history?command=Get`) {
		var headers []string
		if route == "/ws" {
			headers = upgrade
		}
		for _, wrong := range []string{"", basic("ops", "guess"), basic("other", secret), "Bearer " + secret} {
			status, _ := get(t, clientWith(t, certFile, wrong), base+route, headers...)
			assert.Equal(t, http.StatusUnauthorized, status, route)
		}
		status, body := get(t, user, base+route, headers...)
		assert.Less(t, status, 300, route)
		assert.NotContains(t, body, secret, route)
	}
	stranger := clientWith(t, certFile, "")
	status, _ := get(t, stranger, base+"/healthz")
	assert.Equal(t, http.StatusOK, status)
	require.ErrorContains(t, stream.Push(testkit.NewService(), base, stream.WithClient(stranger))(), "401")
	assert.NoError(t, stream.Push(testkit.NewService(), base, stream.WithClient(user))())
}

func TestForeignHostsAndOriginsAreRefused(t *testing.T) {
	t.Parallel()
	dashboard := start(t, "dashboard", "--public-url", "https://ops.test/fusebox/", serveStream(t, testkit.NewService()))
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Host", "localhost:1", 101}, {"Host", "ops.test", 101}, {"Host", "evil.test", 403},
		{"Origin", dashboard.URL(), 101}, {"Origin", "https://ops.test", 101}, {"Origin", "http://127.0.0.1:1", 403}, {"Origin", "null", 403},
	} {
		status, _ := get(t, http.DefaultClient, dashboard.URL()+"/ws", append([]string{c.header, c.value}, upgrade...)...)
		assert.Equal(t, c.status, status, c.value)
	}
}

func TestNothingMakesItFetchAnotherAddress(t *testing.T) {
	t.Parallel()
	var visits atomic.Int64
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) })).URL
	mux := http.NewServeMux()
	mux.Handle("/away", http.RedirectHandler(elsewhere, http.StatusFound))
	mux.Handle("/moved", http.RedirectHandler("/stream", http.StatusFound))
	mux.Handle("/stream", stream.Handler(serviceWith("Get", ms, m.Counts{m.Success: 5})))
	service := strings.Replace(serve(t, mux).URL, "//", "//user:"+secret+"@", 1)
	dashboard := start(t, "dashboard", service+"/away", service+"/moved")
	awaitCalls(t, dashboard, "default", 5)
	for _, route := range []string{"/proxy.stream?origin=", "/?stream=", "/turbine.stream?cluster=", "/api/v1/clusters/default/command?name="} {
		get(t, http.DefaultClient, dashboard.URL()+route+elsewhere)
	}
	testkit.Eventually(t, func(t *assert.CollectT) {
		_, instances := get(t, http.DefaultClient, dashboard.URL()+"/api/v1/clusters/default/instances")
		assert.Contains(t, instances, "which is not followed")
	})
	assert.Zero(t, visits.Load())
}

func TestLimitsOnClients(t *testing.T) {
	t.Parallel()
	dashboard := start(t, "dashboard", serveStream(t, testkit.NewService()), "--config", testkit.File(t, "limits.yml", "limits: {clients: 1}"))
	socket, _, err := websocket.DefaultDialer.Dial("ws://"+dashboard.Address+"/ws", nil)
	require.NoError(t, err)
	status, body := get(t, http.DefaultClient, dashboard.URL()+"/")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, body, "limits.clients is 1")

	require.NoError(t, socket.WriteMessage(websocket.TextMessage, make([]byte, 2000)))
	for err == nil {
		_, _, err = socket.ReadMessage()
	}
	assert.True(t, websocket.IsCloseError(err, websocket.CloseMessageTooBig), err)
}
