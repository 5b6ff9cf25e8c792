package input_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/base/errs"
)

func expect(t *testing.T, want string, err error, given string) {
	t.Helper()
	if want == "" {
		assert.NoError(t, err, given)
		return
	}
	assert.ErrorContains(t, err, want, given)
	assert.ErrorIs(t, err, errs.ErrInvalid, given)
}

func TestQuery(t *testing.T) {
	for query, want := range map[string]string{
		"": "", "a=1&b=0": "",
		"release=": `"release" is empty`, "a=1&agents": `"agents" is empty`, "project=%20": `"project" is empty`,
		"a=1&a=2": "repeated", "a=%zz": "cannot be read",
	} {
		expect(t, want, input.Query(httptest.NewRequestWithContext(t.Context(), "GET", "/?"+query, nil)), query)
	}
}

func TestBody(t *testing.T) {
	var into struct {
		Host string `json:"host,omitempty" empty:"ok"`
	}
	for body, want := range map[string]string{
		``: "", `{}`: "", `[""]`: "", `{"broken`: "",
		`{"limit":0,"all":false,"ids":[],"host":null,"result":""}`: "",
		`{"result":"\ud83d\ude00 \\ud83d \ufffd � \u0000\r\n"}`:    "",
		"{\"error\":\"\xe9 \\ud83d\"}":                             "",

		`{"status":"pending","project":""}`: `"project" is empty`,
		`{"project" : null}`:                `"project" is empty`,
		`{"project":"p","Project":"\t"}`:    `"Project" is empty`,
		"{\"result\":\"\xe9\"}":             `"result" is not UTF-8`,
		`{"checkpoint":"\udce9"}`:           `"checkpoint" is not UTF-8`,
		`{"step":"\\\ud83d"}`:               `"step" is not UTF-8`,
		`{"agents":["\ud83d\u0041"]}`:       `"agents" is not UTF-8`,
	} {
		expect(t, want, input.Body([]byte(body), &into), body)
	}
}
