// Package human reads and writes durations and small pieces of text as people type and see them.
package human

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Tidy trims and lowers a word that a person typed.
func Tidy[T ~string](word T) T { return T(strings.ToLower(strings.TrimSpace(string(word)))) }

// Join lists words with commas.
func Join[T ~string](list []T) string {
	texts := make([]string, len(list))
	for i, word := range list {
		texts[i] = string(word)
	}
	return strings.Join(texts, ", ")
}

// Count writes "1 task" or "2 tasks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Quote makes a name safe to paste into a shell, for messages that suggest a command.
func Quote(name string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:", r)
	}
	if name != "" && !strings.ContainsFunc(name, special) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// Line makes users' text safe on one line of a terminal: whatever could move
// the cursor or reorder the line is shown as an escape.
func Line(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, movesText) {
		return text
	}
	var line strings.Builder
	for _, r := range text {
		if movesText(r) {
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			line.WriteRune(r)
		}
	}
	return line.String()
}

func movesText(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// JSON is Line for encoded JSON, whose value stays the same. Encoders escape only the controls below the space.
func JSON(encoded string) string {
	var safe strings.Builder
	for _, r := range encoded {
		if r > ' ' && movesText(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Lines is Line for text that may keep its line breaks.
func Lines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}
