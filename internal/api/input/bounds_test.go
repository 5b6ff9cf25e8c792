package input_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/api/input"
)

func TestOnlyAReportsArgumentsMayHaveAnyShape(t *testing.T) {
	for _, value := range []string{
		strings.Repeat("[", 100) + `"]\"]"` + strings.Repeat("]", 100),
		"[" + strings.Repeat("0,", 20_000) + "0]",
		`{"` + strings.Repeat("k", 2000) + `": 1}`,
	} {
		batch := func(members string) []byte { return []byte(`{"reports": [{` + members + `}]}`) }
		assert.NoError(t, input.ShapeOfReports(batch(`"arguments" : `+value+`, "turn": "r"`)))
		assert.Error(t, input.ShapeOfReports(batch(`"arguments": `+value+`, "turn": `+value)))
		assert.Error(t, input.ShapeOfReports(batch(`"tool": "arguments", "turn": `+value)))
		assert.Error(t, input.Shape(batch(`"arguments": `+value)))
	}
}
