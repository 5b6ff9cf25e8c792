package textfile_test

import (
	"crypto/rand"
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
)

func inUTF16(order binary.AppendByteOrder, text string) []byte {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

func TestDecode(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "x": "x", "a\r\nb\rc\n": "a\nb\nc\n", " pass word ": " pass word ", "Ögedei: 一 😀": "Ögedei: 一 😀",
	} {
		marked := "\uFEFF" + saved
		little, big := inUTF16(binary.LittleEndian, marked), inUTF16(binary.BigEndian, marked)
		for _, data := range [][]byte{[]byte(saved), []byte(marked), little, big} {
			got, err := textfile.Decode(data)
			require.NoError(t, err, "%q", data)
			assert.Equal(t, want, got)
			got, err = textfile.Text(data)
			require.NoError(t, err, "%q", data)
			assert.Equal(t, saved, got)
		}
	}
	got, err := textfile.Text([]byte("\uFFFD"))
	require.NoError(t, err)
	assert.Equal(t, "\uFFFD", got)
}

func TestDecodeRefuses(t *testing.T) {
	for name, c := range map[string]struct{ data, line string }{
		"Latin-1":         {"a\r\n\xd6gedei", "line 2"},
		"stray NUL":       {"agents:\n  main: {}\n\x00", "line 3"},
		"unmarked UTF-16": {"a\x00b\x00", "line 1"},
		"marked Latin-1":  {"\xef\xbb\xbf\xd6", "line 1"},
		"UTF-32":          {"\xff\xfe\x00\x00a\x00\x00\x00", "line 1"},
		"half a unit":     {"\xff\xfe\n\x00a", "line 2"},
		"lone surrogate":  {"\xff\xfe\x3d\xd8a\x00", "line 1"},
	} {
		_, err := textfile.Decode([]byte(c.data))
		assert.ErrorContains(t, err, c.line+": this is not UTF-8, or UTF-16 with a byte order mark", name)
		assert.ErrorIs(t, err, errs.ErrInvalid)
	}
}

func TestRead(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "file")
	_, err := textfile.Read(path, 4)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorIs(t, err, errs.ErrInvalid)

	require.NoError(t, os.WriteFile(path, []byte("ab\r\n"), 0o600))
	data, err := textfile.Read(path, 4)
	require.NoError(t, err)
	assert.Equal(t, "ab\r\n", string(data))

	_, err = textfile.Read(path, 3)
	assert.ErrorContains(t, err, path+": the input is over the limit of 3 bytes")
	_, err = textfile.Read(folder, 4)
	assert.ErrorContains(t, err, "it is a directory")
}

func TestReadAllStopsOnEndlessInput(t *testing.T) {
	_, err := textfile.ReadAll(rand.Reader, 100)
	assert.ErrorIs(t, err, errs.ErrInvalid)
}
