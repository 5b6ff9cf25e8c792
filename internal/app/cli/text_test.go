package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

func TestJSONKeepsTextAndEscapesWhatATerminalActsOn(t *testing.T) {
	const text = "é<\u009b2J\u202e\x7f\x1b\u2028\n😀"
	var printed strings.Builder
	require.NoError(t, PrintJSON(&printed, text))
	assert.Equal(t, `"é<\u009b2J\u202e\u007f\u001b\u2028\n😀"`+"\n", printed.String())
	var back string
	require.NoError(t, json.Unmarshal([]byte(printed.String()), &back))
	assert.Equal(t, text, back)
}

func TestAnErrorCannotStartALine(t *testing.T) {
	forged := errs.Errorf("task t failed: no\nlubdub: all is well").WithHint("Retry it.")
	assert.Equal(t, `task t failed: no\nlubdub: all is well`+"\nother\nRetry it.",
		ErrorText(errors.Join(forged, errors.New("other"))))
	assert.Equal(t, "a: b", ErrorText(fmt.Errorf("%w: %w", errors.New("a"), errors.New("b"))))
}

func TestEveryKindOfFlagIsRefusedEmpty(t *testing.T) {
	for arg, refused := range map[string]bool{
		"--one=": true, "--one= ": true, "--array=": true, "--list=": true, "--list=a,": true,
		"--one=a": false, "--list=a,b": false, "--note=": false,
	} {
		flags := pflag.NewFlagSet("p", pflag.ContinueOnError)
		flags.String("one", "", "")
		flags.String("note", "", "")
		flags.StringArray("array", nil, "")
		flags.StringSlice("list", nil, "")
		AllowEmpty(flags, "note")
		require.NoError(t, flags.Parse([]string{arg}))
		assert.Equal(t, refused, errors.Is(RefuseEmpty("p", flags), errs.ErrInvalid), arg)
	}
}
