package secret

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
)

// Mask takes the secrets of this process's environment out of an error or a like text.
// Mask first and shorten afterwards: half a secret is not recognised.
func Mask(text string) string {
	if text == "" {
		return ""
	}
	return ForErrors(os.Environ()).Mask(text)
}

// MaskData is Mask for text that programs read, such as a result. It changes only what is certainly a secret.
func MaskData(text string) string {
	if text == "" {
		return ""
	}
	return New(os.Environ()).Mask(text)
}

// Masker puts a variable's name, in brackets, in place of its secret value. It is safe for concurrent use.
type Masker struct {
	secrets []entry   // the longest first, so that one which holds another goes whole
	starts  [256]bool // their first bytes
	byShape bool
}

type entry struct{ value, mask string }

// New returns a Masker for the values of 16 characters or more, of lubdub's own secrets
// and of the variables whose names end in KEY, TOKEN, SECRET or PASSWORD, and for the passwords in variables' URLs.
func New(env []string) *Masker { return newMasker(env, shortest) }

// ForErrors is New for text that only people read. It also masks lubdub's own secrets when they are short, and
// what has the shape of a secret, since a process can load keys that no environment shows.
func ForErrors(env []string) *Masker {
	m := newMasker(env, shortestOwn)
	m.byShape = true
	return m
}

func newMasker(env []string, ownLimit int) *Masker {
	m := &Masker{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		add := func(secret, mask string) {
			for _, form := range []string{secret, inJSON(secret)} {
				m.secrets, m.starts[form[0]] = append(m.secrets, entry{form, mask}), true
			}
		}
		shown, values := secretsOf(name, value, ownLimit)
		for _, secret := range values {
			add(secret, "["+shown+"]")
		}
		for _, password := range passwordsIn(value) {
			if len(password) >= shortest {
				add(password, "["+name+"]")
			} else { // only where it stands in a URL
				add(":"+password+"@", ":["+name+"]@")
			}
		}
	}
	slices.SortFunc(m.secrets, func(a, b entry) int {
		return cmp.Or(len(b.value)-len(a.value), cmp.Compare(a.value, b.value), cmp.Compare(a.mask, b.mask))
	})
	m.secrets = slices.CompactFunc(m.secrets, func(a, b entry) bool { return a.value == b.value })
	return m
}

// inJSON is how a value with quotes or line breaks looks in an event stream or a structured log.
func inJSON(value string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	return strings.TrimSuffix(quoted.String()[1:], "\"\n")
}

// Mask returns text without its secrets. Every other byte stays as it is.
func (m *Masker) Mask(text string) string {
	masked, _ := m.mask(text, false)
	if m.byShape && len(masked) > shortest {
		masked = maskShapes(masked)
	}
	return masked
}

// mask holds back the end of text if more is to come and a secret may have begun there.
func (m *Masker) mask(text string, more bool) (masked, held string) {
	var out strings.Builder
	copied := 0
	for at := 0; at < len(text); at++ {
		if !m.starts[text[at]] {
			continue
		}
		rest := text[at:]
		for _, secret := range m.secrets {
			if strings.HasPrefix(rest, secret.value) {
				out.WriteString(text[copied:at] + secret.mask)
				copied = at + len(secret.value)
				at = copied - 1
				break
			}
			if more && strings.HasPrefix(secret.value, rest) {
				return out.String() + text[copied:at], rest
			}
		}
	}
	return out.String() + text[copied:], ""
}

// Writer masks known values in a stream, also where one is split between writes.
// Close passes on what it still holds.
func (m *Masker) Writer(to io.Writer) io.WriteCloser { return &writer{masker: m, to: to} }

type writer struct {
	masker *Masker
	to     io.Writer
	held   string
}

func (w *writer) Write(data []byte) (int, error) { return len(data), w.pass(w.held+string(data), true) }

func (w *writer) Close() error { return w.pass(w.held, false) }

func (w *writer) pass(text string, more bool) (err error) {
	if text, w.held = w.masker.mask(text, more); text != "" {
		_, err = io.WriteString(w.to, text)
	}
	return err
}
