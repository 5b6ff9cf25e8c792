package activity

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// noise finds what differs between two results that say the same: times, durations and ids.
// Any other number may be a counter or a cursor, and so may a date. It is scanned by hand, since regexp is ten times slower.
type noise struct {
	text string
	// end leaves out the hash that a client puts in place of what it cuts.
	end    int
	now    time.Time
	ids    bool // whether they are noise
	failed bool
}

// noiseIn takes ids for content in a success that has many, or little else: it may be the next page of a list.
func noiseIn(text string, now time.Time, failed bool) noise {
	const cutMark, manyIDs = 128, 8
	n := noise{text: text, end: len(text), now: now, ids: true, failed: failed}
	if len(text) > MaxText-cutMark {
		n.end -= cutMark
	}
	if failed {
		return n
	}
	var ids, bytes int
	for i := 0; i < n.end && ids <= manyIDs; {
		length := n.id(i)
		if length > 0 {
			ids, bytes = ids+1, bytes+length
		}
		i += max(length, leading(text[i:], isAlnum), 1)
	}
	n.ids = ids <= manyIDs && 4*bytes < 3*len(text)
	return n
}

// runMarks come before what a failing test picks afresh for each run: a folder, a port, a seed or a thread.
var runMarks = []string{"/tmp/", "/var/folders/", "127.0.0.1:", "seed ", "seed=", "goroutine ", "(node:"}

// at returns the length of the piece that starts at i, and whether it is noise.
func (n noise) at(i int) (length int, is bool) {
	rest := n.text[i:]
	switch {
	case i >= n.end:
		return len(rest), false
	case n.failed && slices.ContainsFunc(runMarks, func(mark string) bool { return strings.HasSuffix(n.text[:i], mark) }):
		return max(leading(rest, func(c byte) bool { return isAlnum(c) || strings.IndexByte("_-./", c) >= 0 }), 1), true
	case !isAlnum(rest[0]):
		return 1, false
	}
	if length = n.id(i); length > 0 {
		return length, n.ids
	}
	if isLetter(rest[0]) {
		return leading(rest, isLetter), false
	}
	if length = max(clockTime(rest), duration(rest), n.timeNumber(i)); length > 0 {
		return length, true
	}
	return leading(rest, isDigit), false
}

// id measures an id that starts at i: a word that looks random, or the value of a key that names a call or a process.
func (n noise) id(i int) int {
	rest := n.text[i:]
	if !isAlnum(rest[0]) || i > 0 && isAlnum(n.text[i-1]) {
		return 0
	}
	if isUUID(rest) {
		return len(uuidShape)
	}
	if word := rest[:leading(rest, isAlnum)]; looksRandom(word, i > 0 && n.text[i-1] == '_') {
		return len(word)
	}
	key := strings.TrimRightFunc(n.text[:i], isKeyMark)
	if len(key) == i || !endsWith(key, "id") {
		return 0
	}
	isPID := endsWith(key, "pid") && (len(key) == 3 || !isLetter(key[len(key)-4]))
	if isPID || endsWith(key, "requestid", "callid", "useid", "traceid", "spanid", "chunkid", "correlationid") {
		return leading(rest, func(c byte) bool { return isAlnum(c) || c == '_' || c == '-' })
	}
	return 0
}

const uuidShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

func isUUID(text string) bool {
	if len(text) < len(uuidShape) || text[8] != '-' {
		return false
	}
	for i, want := range []byte(uuidShape) {
		if c := text[i]; want == '-' && c != '-' || want != '-' && !isDigit(c) && (c|0x20 < 'a' || c|0x20 > 'f') {
			return false
		}
	}
	return true
}

// looksRandom tells a hash, an address or a token such as req_… from a name with a number in it.
func looksRandom(word string, prefixed bool) bool {
	const shortest, longest = 8, 64
	if len(word) < shortest || len(word) > longest {
		return false
	}
	hex := strings.TrimPrefix(word, "0x")
	if leading(hex, func(c byte) bool { return isDigit(c) || 'a' <= c && c <= 'f' }) == len(hex) {
		return leading(word, isDigit) < len(word)
	}
	var digitEdges, humps int
	for i := 1; i < len(word); i++ {
		switch {
		case isDigit(word[i]) != isDigit(word[i-1]):
			digitEdges++
		case isUpper(word[i]) && !isUpper(word[i-1]):
			humps++
		}
	}
	return len(word) >= 12 && digitEdges >= 4 || prefixed && len(word) >= 20 && digitEdges+humps >= 5
}

// clockTime measures a time such as 9:41 or 09:41:07.250.
func clockTime(text string) int {
	hours := leading(text, isDigit)
	length := hours
	for length < len(text) && text[length] == ':' && leading(text[length+1:], isDigit) == 2 {
		length += len(":00")
	}
	if hours > 2 || length == hours {
		return 0
	}
	return length + fraction(text[length:])
}

var timeUnits = []string{
	"ns", "us", "µs", "ms", "s", "m", "h", "sec", "secs", "min", "mins",
	"millisecond", "milliseconds", "second", "seconds", "minute", "minutes", "hour", "hours",
}

// duration measures a number with a unit of time, such as 0.31s or 2 minutes.
func duration(text string) int {
	length := number(text)
	rest, spaced := strings.CutPrefix(text[length:], " ")
	micro := len(rest) - len(strings.TrimPrefix(rest, "µ"))
	unit := rest[:micro+leading(rest[micro:], isLetter)]
	if unit == "" || !slices.Contains(timeUnits, unit) || spaced && (unit == "m" || unit == "h") {
		return 0
	}
	return len(text) - len(rest) + len(unit)
}

// timeNumber measures a bare number that starts at i, if it is today's Unix time or its key says that it is a time.
func (n noise) timeNumber(i int) int {
	const unixDigits, day = 10, 24 * 60 * 60
	rest := n.text[i:]
	if digits := leading(rest, isDigit); digits >= unixDigits && (digits-unixDigits)%3 == 0 {
		if seconds, _ := strconv.ParseInt(rest[:unixDigits], 10, 64); max(seconds-n.now.Unix(), n.now.Unix()-seconds) < day {
			return number(rest)
		}
	}
	key := strings.TrimRightFunc(n.text[:i], isKeyMark)
	if !strings.ContainsAny(n.text[len(key):i], ":=") {
		return 0
	}
	for _, unit := range [...]string{"", "ms", "millis", "seconds"} {
		if name, ok := cutEnding(key, unit); ok && endsWith(name, "duration", "elapsed", "latency", "took", "time", "timestamp") {
			return number(rest)
		}
	}
	return 0
}

func number(text string) int {
	digits := leading(text, isDigit)
	return digits + fraction(text[digits:])
}

func fraction(text string) int {
	if len(text) < 2 || text[0] != '.' && text[0] != ',' || !isDigit(text[1]) {
		return 0
	}
	return 1 + leading(text[1:], isDigit)
}

// cutEnding cuts a lower-case word off the end of a key, whatever the key's case and separators.
func cutEnding(key, word string) (before string, found bool) {
	for word != "" && key != "" {
		switch c := key[len(key)-1]; {
		case c|0x20 == word[len(word)-1]:
			word = word[:len(word)-1]
		case c != '_' && c != '-' && c != ' ':
			return "", false
		}
		key = key[:len(key)-1]
	}
	return key, word == ""
}

func endsWith(key string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		_, found := cutEnding(key, word)
		return found
	})
}

// leading counts the bytes at the start of text that match.
func leading(text string, match func(byte) bool) int {
	i := 0
	for i < len(text) && match(text[i]) {
		i++
	}
	return i
}

// isKeyMark matches what stands between a key and its value.
func isKeyMark(c rune) bool {
	return c == ' ' || c == ':' || c == '=' || c == '"' || c == '\'' || c == '\\'
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool { return isUpper(c) || 'a' <= c && c <= 'z' }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }
