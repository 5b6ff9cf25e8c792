package secret

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	// urlPassword has what leads up to a URL's password, and the password. One that is in brackets has been masked.
	urlPassword = regexp.MustCompile(`(://[^\s:/@]*:)([^\s/@\[][^\s/]*)@`)
	// key has what leads up to a key: a query's parameter, or a header's scheme. Vendors' own prefixes need neither.
	key = regexp.MustCompile(`([?&](?i:(?:api[_-]?)?key|(?:access_)?token)=|\bBearer )[\w.~+/%=-]{16,}` +
		`|\bsk-[\w-]{20,}|\bAIza[\w-]{35}`)
)

func maskShapes(text string) string {
	return key.ReplaceAllString(urlPassword.ReplaceAllString(text, "${1}[password]@"), "${1}[key]")
}

// passwordsIn returns the passwords of the URLs in a variable's value, as written and as a program reads them.
func passwordsIn(value string) (passwords []string) {
	if !strings.Contains(value, "@") {
		return nil
	}
	for _, found := range urlPassword.FindAllStringSubmatch(value, -1) {
		passwords = append(passwords, found[2])
		if decoded, err := url.PathUnescape(found[2]); err == nil && decoded != found[2] {
			passwords = append(passwords, decoded)
		}
	}
	return passwords
}
