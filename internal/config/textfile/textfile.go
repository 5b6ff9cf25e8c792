// Package textfile reads small files as editors save them. Its errors match
// errs.ErrInvalid and never quote the content, which may be secret.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/lubdub-go/lubdub/internal/errs"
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

// Decode returns UTF-8 or UTF-16 data, with or without a byte order mark, as a
// string that has no mark and ends its lines with "\n".
func Decode(data []byte) (string, error) {
	if order := utf16Order(data); order != nil {
		data = fromUTF16(data, order)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	text = strings.TrimLeft(text, "\uFEFF")
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			return "", errs.Invalidf("line %d: this is not UTF-8 or UTF-16 text; save the file as UTF-8, without NUL bytes", LineAt(text, i))
		}
	}
	return text, nil
}

// LineAt returns the number of the line that holds the byte at offset.
func LineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// utf16Order returns nil for UTF-8. Without a mark, UTF-16 shows by the zero
// byte of each ASCII character, which UTF-8 text never has.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return binary.BigEndian
	}
	var zeros [2]int
	for i, b := range data {
		if b == 0 {
			zeros[i%2]++
		}
	}
	const stray = 16 // fewer zeros than one in this many bytes is damaged UTF-8
	switch {
	case max(zeros[0], zeros[1]) <= len(data)/stray:
		return nil
	case zeros[0] > zeros[1]:
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// fromUTF16 ends its result with a NUL where data is broken, for Decode to report.
func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	out := make([]byte, 0, len(data)/2)
	for len(data) >= 2 {
		r, size := rune(order.Uint16(data)), 2
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			if r, size = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))), 4; r == utf8.RuneError {
				break
			}
		}
		out, data = utf8.AppendRune(out, r), data[size:]
	}
	if len(data) > 0 {
		out = append(out, 0)
	}
	return out
}
