package api

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func tokenedSite(t *testing.T) site {
	return newSite(t, storetest.SQLite(t).Open(t), Options{Token: "writer", ReadToken: "reader"})
}

func TestEveryRouteNeedsATokenAndTheReadTokenOnlyReads(t *testing.T) {
	s := tokenedSite(t)
	lines := []string{"GET /metrics"}
	for _, operation := range operationsOf(s.api.OpenAPI()) {
		if operation.Path != healthPath {
			lines = append(lines, operation.Method+" "+regexp.MustCompile(`{\w+}`).ReplaceAllString(operation.Path, "x"))
		}
	}
	for _, line := range lines {
		for _, header := range []string{"", "Bearer", "Bearer ", "Bearer write", "Bearer writers", "Basic writer", "writer"} {
			refused(t, s.send(line, "{}", "Authorization", header), http.StatusUnauthorized, "unauthorized")
		}
		if response := s.send(line, "{}", "Authorization", "Bearer reader"); line[:3] == "GET" {
			assert.NotContains(t, []int{http.StatusUnauthorized, http.StatusForbidden}, response.Code, line)
		} else {
			refused(t, response, http.StatusForbidden, "read_only")
		}
	}
	assert.Contains(t, s.send("GET status", "", "Authorization", "Bearer reader").Body.String(), "nothing has written to it")
}

func TestOnlyWhatHoldsNoFactsIsPublic(t *testing.T) {
	s := tokenedSite(t)
	s.pass()
	for _, path := range []string{"/", documentPath, healthPath} {
		assert.Equal(t, http.StatusOK, s.send("GET "+path, "", "Host", "lubdub:8000").Code, path)
	}
	refused(t, s.send("GET /assets/../api/v1/status", ""), http.StatusNotFound, "not_found")
	assert.Contains(t, s.send("GET overview", "", "Authorization", "bearer writer", "Host", "lubdub:8000").Body.String(),
		`"can_write":true`)
	assert.Contains(t, s.send("GET overview", "", "Authorization", "Bearer reader").Body.String(), `"can_write":false`)
}

func TestOtherSitesPagesCannotWrite(t *testing.T) {
	s := openSite(t)
	const task = `{"description":"x"}`
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://127.0.0.1:9000"},
		{"Origin", "null"},
	} {
		refused(t, s.send("POST tasks", task, headers...), http.StatusForbidden, "forbidden")
	}
	assert.Empty(t, s.list("GET tasks"))
	assert.Empty(t, s.send("GET tasks", "", "Origin", "https://other.example").Header().Get("Access-Control-Allow-Origin"))
	assert.Equal(t, http.StatusOK, s.send("POST tasks", task, "Origin", "http://127.0.0.1:8000").Code)
}

func TestWithNoTokenOnlyKnownHostNamesAreAnswered(t *testing.T) {
	s := newSite(t, storetest.SQLite(t).Open(t), Options{AllowHosts: []string{"Fleet.internal:8000"}})
	for _, host := range []string{"localhost", "LOCALHOST.:8000", "127.0.0.1:1", "[::1]:8000", "[::1]", "fleet.internal"} {
		assert.Equal(t, http.StatusOK, s.send("GET tasks", "", "Host", host).Code, host)
	}
	for _, host := range []string{"other.example", "localhost.other.example:8000", "127.0.0.1.other.example", ""} {
		for _, line := range []string{"GET tasks", "GET /metrics", "GET /"} {
			assert.Contains(t, refused(t, s.send(line, "", "Host", host), http.StatusForbidden, "forbidden"), "--allow-host")
		}
	}
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	db := storetest.SQLite(t).Open(t)
	for _, o := range []Options{{ReadToken: "s3cr3t"}, {Token: "s3cr3t", ReadToken: " s3cr3t"},
		{Token: "s3cr3t\nx"}, {AllowHosts: []string{"*"}}, {AllowHosts: []string{""}}} {
		_, err := New(db, o)
		require.ErrorIs(t, err, fleet.ErrInvalid)
		assert.NotContains(t, err.Error(), "s3cr3t")
	}
}

func TestOnlyATokenAllowsAnAddressBeyondLoopback(t *testing.T) {
	open, tokened := openSite(t).gate, tokenedSite(t).gate
	for _, address := range []string{":8000", "0.0.0.0:8000", "[::]:8000", "192.0.2.1:8000"} {
		_, err := open.listenAddress(address)
		assert.Contains(t, errs.Hint(err), "LUBDUB_TOKEN", address)
		_, err = tokened.listenAddress(address)
		assert.NoError(t, err, address)
	}
	for _, address := range []string{"8000", "127.0.0.1:8000", "[::1]:8000", "localhost:8000"} {
		for _, g := range []gate{open, tokened} {
			resolved, err := g.listenAddress(address)
			require.NoError(t, err)
			assert.True(t, resolved.IP.IsLoopback(), address)
		}
	}
	for _, address := range []string{"", "127.0.0.1", "99999"} {
		_, err := tokened.listenAddress(address)
		assert.ErrorIs(t, err, fleet.ErrInvalid, address)
	}
}
