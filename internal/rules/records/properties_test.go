package records_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// A new type of record, or a property that is set by its name, fails this until Properties has it.
func TestPropertiesHasEveryStoredName(t *testing.T) {
	name := regexp.MustCompile(`stored:"(\w+)|Set\["(\w+)"\]|[{,\t] ?"(\w+)": `)
	var found int
	for _, pattern := range []string{"*.go", "../../../pkg/fleet/*.go"} {
		files, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, file := range files {
			if isTest, _ := filepath.Match("*_test.go", filepath.Base(file)); isTest {
				continue
			}
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			for _, match := range name.FindAllStringSubmatch(string(source), -1) {
				found++
				assert.Contains(t, records.Properties(), match[1]+match[2]+match[3], file)
			}
		}
	}
	assert.Greater(t, found, 100)
}
