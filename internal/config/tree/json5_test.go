package tree_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/tree"
)

func plain(node *tree.Node) any {
	switch node.Kind {
	case tree.Null:
		return nil
	case tree.String:
		return node.Text
	case tree.List:
		items := []any{}
		for _, item := range node.Children {
			items = append(items, plain(item))
		}
		return items
	case tree.Object:
		members := map[string]any{}
		for _, member := range node.Children {
			members[member.Key] = plain(member)
		}
		return members
	}
	if node.Text == "true" || node.Text == "false" {
		return node.Text == "true"
	}
	return json.Number(node.Text)
}

func TestParseJSON5(t *testing.T) {
	type object = map[string]any
	for text, want := range map[string]any{
		`{$a: 'x', "b": [null, true,], _c1: {},}`:      object{"$a": "x", "b": []any{nil, true}, "_c1": object{}},
		"/**\n * https://example.com\n */ 'a' // last": "a",
		"{a/* 2*3 a/b */:\u00a0\v'//'}":                object{"a": "//"},
		`{größe: '"', \u0061b: "'"}`:                   object{"größe": `"`, "ab": "'"},
		"'tab\there, \\\njoined'":                      "tab\there, joined",
		`'\x41\0\v\d\/\'\\\ud83d\ude00'`:               "A\x00\vd/'\\😀",
	} {
		root, err := tree.ParseJSON5("", text)
		require.NoError(t, err, text)
		assert.Equal(t, want, plain(root))
	}
	for _, number := range []string{"0x1F", "-0xFFFFFFFFFFFFFFFFFF", "+.5", "5.", "1e999", "-Infinity", "-NaN"} {
		root, err := tree.ParseJSON5("", number)
		require.NoError(t, err, number)
		assert.Equal(t, json.Number(number), plain(root))
	}
}

func TestMembersKeepOrderLinesAndRepeats(t *testing.T) {
	root, err := tree.ParseJSON5("f", "{b: 1, /*\n*/ a:\n2,\nb: 3}")
	require.NoError(t, err)
	assert.Equal(t, []*tree.Node{
		{Position: tree.Position{File: "f", Line: 1}, Kind: tree.Literal, Key: "b", Text: "1"},
		{Position: tree.Position{File: "f", Line: 2}, Kind: tree.Literal, Key: "a", Text: "2"},
		{Position: tree.Position{File: "f", Line: 4}, Kind: tree.Literal, Key: "b", Text: "3"},
	}, root.Children)
	assert.Equal(t, "3", root.Member("b").Text)
	assert.Nil(t, root.Member("c").Member("d"))
}

func TestParseJSON5Refuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "line 1: the file is empty",
		"{a: 1,\n":           "line 2: the file ends too early",
		"{a: 1\nsecret: 2}":  "line 2: not valid JSON; expected a comma or }",
		"{a:\nsecret}":       "line 2: not valid JSON; expected a value",
		"{secret-key: 1}":    "line 1: not valid JSON; expected a key",
		"{secret 1}":         "line 1: not valid JSON; expected a colon",
		"[1,,]":              "line 1: not valid JSON; expected a value",
		"{}\n{}":             "line 2: not valid JSON; expected the end",
		"['secret\n']":       "line 1: a string does not end",
		`'C:\users\secret'`:  "line 1: a string has a broken escape",
		"{}\n/* secret\n\n*": "line 2: a comment never ends",

		strings.Repeat("[", 1<<20):                  "line 1: values nest more than 100 levels",
		"[" + strings.Repeat("[],", tree.MaxValues): "line 1: the file has more than 1000000 values",
	} {
		_, err := tree.ParseJSON5("f", text)
		require.ErrorIs(t, err, errs.ErrInvalid, "%.40s", text)
		assert.ErrorContains(t, err, "f: "+want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5e3,true,null],"a":"\u00e9\/\ud83d\ude00"}`, "{a:'\\x41',/**/b:[0x1,],}//"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		root, err := tree.ParseJSON5("", text)
		if !json.Valid([]byte(text)) || !utf8.ValidString(text) ||
			strings.Count(text, "[")+strings.Count(text, "{") > tree.MaxDepth {
			return
		}
		require.NoError(t, err)
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		var want any
		require.NoError(t, decoder.Decode(&want))
		require.Equal(t, want, plain(root))
	})
}
