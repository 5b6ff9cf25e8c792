package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
)

// PrintError writes an error for a person.
func PrintError(w io.Writer, program string, err error) {
	_, _ = fmt.Fprintf(w, "%s: %s\n", program, ErrorText(err))
}

// ErrorText is an error and its hint, safe for a terminal. It adds the flag that the library cannot know of.
func ErrorText(err error) string {
	text, hint := errorLines(err), errs.Hint(err)
	if hint == "" {
		return text
	}
	if !strings.Contains(hint, "--db") {
		hint = strings.Replace(hint, "with LUBDUB_DB", "with --db or LUBDUB_DB", 1)
	}
	return text + "\n" + human.Line(hint)
}

// errorLines gives each of several joined errors a line. No other line break is the program's own.
func errorLines(err error) string {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return human.Line(err.Error())
	}
	var lines []string
	for _, each := range joined.Unwrap() {
		lines = append(lines, errorLines(each))
	}
	return strings.Join(lines, "\n")
}

// PrintJSON writes a value as one line that is safe for a terminal.
func PrintJSON(w io.Writer, value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, human.JSON(text.String()))
	return err
}
