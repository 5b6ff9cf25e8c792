package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/api/dashboard"
)

func ask(method, path, etag string) *httptest.ResponseRecorder {
	reply, request := httptest.NewRecorder(), httptest.NewRequest(method, path, nil)
	request.Header.Set("If-None-Match", etag)
	dashboard.Handler().ServeHTTP(reply, request)
	return reply
}

func TestHandlerServesThePage(t *testing.T) {
	for path, kind := range map[string]string{
		"/": "text/html", "/assets/main.js": "text/javascript", "/assets/theme.css": "text/css",
		"/assets/icon.svg": "image/svg+xml",
	} {
		reply := ask(http.MethodGet, path, "")
		assert.Equal(t, http.StatusOK, reply.Code, path)
		assert.Contains(t, reply.Header().Get("Content-Type"), kind, path)
		policy := reply.Header().Get("Content-Security-Policy")
		assert.Contains(t, policy, "default-src 'none'")
		assert.Contains(t, policy, "frame-ancestors 'none'")
		assert.NotContains(t, policy, "unsafe")
		assert.Equal(t, http.StatusNotModified, ask(http.MethodGet, path, reply.Header().Get("ETag")).Code, path)
	}
}

func TestHandlerServesNothingElse(t *testing.T) {
	for _, path := range []string{"/index.html", "/assets", "/assets/", "/assets/none.js", "/assets/../index.html"} {
		assert.Equal(t, http.StatusNotFound, ask(http.MethodGet, path, "").Code, path)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, ask(http.MethodPost, "/", "").Code)
}
