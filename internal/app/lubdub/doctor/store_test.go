package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSupported(t *testing.T) {
	for version, want := range map[string]bool{
		"4.4.42": false, "5.3.0": false, "5.25.1": false, "5.26.0": true, "5.27-aura": true, "2025.01.0": true,
		"2026.08.1": true, "dev": true,
	} {
		assert.Equal(t, want, supported(version), version)
	}
}
