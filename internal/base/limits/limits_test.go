package limits_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
)

func TestAgentName(t *testing.T) {
	for _, name := range []string{"main", "Ögedei", "data analyst", "anyone", strings.Repeat("a", limits.MaxName)} {
		assert.NoError(t, limits.AgentName(name))
	}
	for name, want := range map[string]string{
		"": "is empty", " ": "is empty", "Any": "shared pool", "a,b": "has a comma", "main ": "ends with a space",
		"a\nb": "invisible", "\uFEFFmain": "invisible", "a\u202Eb": "invisible", "a\xff": "invalid character",
		strings.Repeat("a", limits.MaxName+1): "has 201 bytes; the limit is 200",
	} {
		err := limits.AgentName(name)
		require.ErrorIs(t, err, errs.ErrInvalid, name)
		assert.ErrorContains(t, err, want)
	}
}

func TestOptionalName(t *testing.T) {
	assert.NoError(t, limits.OptionalName("project", ""))
	assert.EqualError(t, limits.OptionalName("project", " "), "the project is empty")
}

func TestText(t *testing.T) {
	assert.NoError(t, limits.Text("result", "1234", 4))
	assert.ErrorContains(t, limits.Text("result", "12345", 4), "the result has 5 bytes; the limit is 4")
}

func TestCutKeepsWholeCharacters(t *testing.T) {
	assert.Equal(t, "ééé", limits.Cut("ééé", 6))
	assert.Equal(t, "é…", limits.Cut("éééé", 6))
}

func TestInvalidfKeepsItsCause(t *testing.T) {
	err := errs.Invalidf("reading: %w", io.EOF)
	assert.EqualError(t, err, "reading: EOF")
	assert.ErrorIs(t, err, io.EOF)
	assert.ErrorIs(t, err, errs.ErrInvalid)
}
