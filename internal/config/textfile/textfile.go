// Package textfile reads small files as editors save them. Its errors match
// errs.ErrInvalid and never quote the content, which may be secret.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// Read returns the bytes of a file or a pipe that has at most limit of them.
func Read(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errs.Invalidf("cannot read %s: %w; check the path and its permissions", path, withoutPath(err))
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, errs.Invalidf("cannot read %s: it is a directory; name a file", path)
	}
	data, err := ReadAll(file, limit)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return data, nil
}

// ReadAll reads r to its end, and gives up as soon as it passes limit bytes.
func ReadAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, errs.Invalidf("%w", withoutPath(err))
	}
	if len(data) > limit {
		return nil, errs.Invalidf("the input is over the limit of %d bytes; check that it is the right file", limit)
	}
	return data, nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Text returns UTF-8 data, or UTF-16 data that has its byte order mark, as a string without the mark.
func Text(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", errs.Invalidf("%w", err)
	}
	// Broken bytes read as U+FFFD, which only valid UTF-8 can be trusted to mean.
	text, intact := string(decoded), utf8.Valid(data)
	broken := strings.IndexFunc(text, func(r rune) bool { return r == 0 || r == utf8.RuneError && !intact })
	if broken >= 0 {
		return "", errs.Invalidf("line %d: this is not UTF-8, or UTF-16 with a byte order mark; "+
			"save it as UTF-8, without NUL bytes", LineAt(text, broken))
	}
	return text, nil
}

// Decode is Text for settings, in which every line ends with "\n".
func Decode(data []byte) (string, error) {
	text, err := Text(data)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), err
}

// LineAt returns the number of the line that holds the byte at offset.
func LineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
