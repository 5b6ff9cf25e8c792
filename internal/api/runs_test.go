package api

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRunsTakeAnIDAndEndWithTheirInstance(t *testing.T) {
	s := openSite(t)
	s.ok("POST instances/i/beat", `{"agents":["hal"]}`)
	for _, run := range []string{`"id":"a"`, `"id":"a"`, `"id":"b","instance":"i"`} {
		s.ok("POST projects/p/runs/start", `{"agent":"hal",`+run+`}`)
	}
	assert.Equal(t, "a", s.object("POST projects/p/runs/complete", `{"agent":"hal","id":"a"}`)["id"])
	assert.Equal(t, http.StatusConflict, s.send("POST projects/p/runs/complete", `{"agent":"ash","id":"b"}`).Code)
	s.ok("POST instances/i/exit", `{"planned":true,"unasked":true}`)

	assert.Len(t, s.list("GET projects/p/runs"), 2)
	assert.Equal(t, "completed", s.object("GET tasks/a", "")["status"])
	assert.Equal(t, "failed", s.object("GET tasks/b", "")["status"])
}
