package duration_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/duration"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "0": 0, ".5": 500 * time.Millisecond, " 200MS\r\n": 200 * time.Millisecond,
		"1h30m": 90 * time.Minute, "1 hour 30 mins": 90 * time.Minute, "1.5h": 90 * time.Minute,
		"30d": 720 * time.Hour, "3µs": 3 * time.Microsecond, "3650d": duration.Max,
	} {
		got, err := duration.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "-5s", "1h30", "1,5s", "5 weeks", "s", "1:30", "NaN", strings.Repeat("1", 100)} {
		_, err := duration.Parse(text)
		assert.ErrorContains(t, err, "is not a duration", text)
	}
	for _, text := range []string{"3651d", "3650d1ns", "1ns3650d", "99999999999999999999h"} {
		_, err := duration.Parse(text)
		assert.ErrorContains(t, err, "10 years", text)
	}
}

func TestFormat(t *testing.T) {
	for _, text := range []string{"0s", "200ms", "30s", "1m30s", "10m", "1h", "1h10m", "1h0m10s", "720h"} {
		d, err := time.ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, text, duration.Format(d))
	}
}

func TestRough(t *testing.T) {
	assert.Equal(t, "1.2s", duration.Rough(1234*time.Millisecond))
	assert.Equal(t, "2m11s", duration.Rough(131400*time.Millisecond))
}

func TestFromSeconds(t *testing.T) {
	assert.Equal(t, 1500*time.Millisecond, duration.FromSeconds(1.5))
	assert.Equal(t, duration.Max, duration.FromSeconds(math.Inf(1)))
	assert.Zero(t, duration.FromSeconds(-1))
	assert.Zero(t, duration.FromSeconds(math.NaN()))
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"90", "1h30m", "2 min", ".5d", "3649d23h59m59.999999999s", "1ns3650d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := duration.Parse(text)
		if err != nil {
			return
		}
		require.True(t, 0 <= d && d <= duration.Max, d)
		again, err := duration.Parse(duration.Format(d))
		require.NoError(t, err)
		require.Equal(t, d, again)
	})
}
