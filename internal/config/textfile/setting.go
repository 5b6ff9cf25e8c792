package textfile

import "strings"

// Setting returns a variable's value without the byte order mark, spaces,
// carriage return or quotes that an env file leaves around it.
func Setting(value string) string {
	value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF"))
	if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		return strings.TrimSpace(value[1 : n-1])
	}
	return value
}
