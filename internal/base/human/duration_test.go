package human_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/human"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "0": 0, ".5": 500 * time.Millisecond, " 200MS\r\n": 200 * time.Millisecond,
		"1h30m": 90 * time.Minute, "1 hour 30 mins": 90 * time.Minute, "1.5h": 90 * time.Minute,
		"30d": 720 * time.Hour, "3µs": 3 * time.Microsecond, "3650d": human.MaxDuration,
	} {
		got, err := human.ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestParseDurationRefuses(t *testing.T) {
	for _, text := range []string{"", "-5s", "1h30", "1,5s", "5 weeks", "s", "1:30", "NaN", strings.Repeat("1", 100)} {
		_, err := human.ParseDuration(text)
		assert.ErrorContains(t, err, "is not a duration", text)
	}
	for _, text := range []string{"3651d", "3650d1ns", "1ns3650d", "99999999999999999999h"} {
		_, err := human.ParseDuration(text)
		assert.ErrorContains(t, err, "10 years", text)
	}
}

func TestDuration(t *testing.T) {
	for _, text := range []string{"0s", "200ms", "30s", "1m30s", "10m", "1h", "1h10m", "1h0m10s", "720h"} {
		d, err := time.ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, text, human.Duration(d))
	}
}

func TestRough(t *testing.T) {
	assert.Equal(t, "1.2s", human.Rough(1234*time.Millisecond))
	assert.Equal(t, "2m11s", human.Rough(131400*time.Millisecond))
}

func TestFromSeconds(t *testing.T) {
	assert.Equal(t, 1500*time.Millisecond, human.FromSeconds(1.5))
	assert.Equal(t, human.MaxDuration, human.FromSeconds(math.Inf(1)))
	assert.Zero(t, human.FromSeconds(-1))
	assert.Zero(t, human.FromSeconds(math.NaN()))
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"90", "1h30m", "2 min", ".5d", "3649d23h59m59.999999999s", "1ns3650d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := human.ParseDuration(text)
		if err != nil {
			return
		}
		require.True(t, 0 <= d && d <= human.MaxDuration, d)
		again, err := human.ParseDuration(human.Duration(d))
		require.NoError(t, err)
		require.Equal(t, d, again)
	})
}
