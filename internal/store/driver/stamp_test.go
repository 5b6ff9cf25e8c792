package driver_test

import (
	"math"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

func TestParseStamp(t *testing.T) {
	for want, values := range map[string][]any{
		"2026-03-01T10:00:00Z": {
			time.Date(2026, 3, 1, 19, 0, 0, 0, time.FixedZone("", 9*3600)),
			"2026-03-01T10:00:00Z", "2026-03-01T10:00:00", "2026-03-01 10:00:00", "2026-03-01 10:00:00+00:00",
			"2026-03-01T10:00Z", "2026-03-01T10:00", "2026-03-01T10", "20260301T100000Z", " 2026-03-01t10:00:00z\n",
			"2026-03-01T19:00+09:00[Asia/Tokyo]", "2026-03-01T19:00:00+09:00[Not/Known]", "2026-03-01T10:00Z[UTC]",
			"2026-03-01T19:00[Asia/Tokyo]", "2026-03-01 19:00:00+09", "2026-03-01T06:30:00-0330",
			"2026-03-01T19:18:59+09:18:59", "2026-03-01 10:00:00 UTC",
			1772359200, int64(1772359200), 1772359200.0, "1772359200", int64(1772359200000), 1772359200000.0, "1.7723592E12",
		},
		"2026-03-01T10:00:00.123Z":       {int64(1772359200123), 1772359200.123, "1772359200123", "2026-03-01 10:00:00,123"},
		"2026-03-01T10:00:00.123456Z":    {"2026-03-01T10:00:00.123456", "1772359200.123456", 1772359200123.456},
		"2026-03-01T10:00:00.123456789Z": {"2026-03-01T05:00:00.123456789-05:00[America/New_York]"},
		"2026-03-01T00:00:00Z":           {"2026-03-01"},
		"1970-01-01T00:00:00Z":           {int64(0)},
		"0001-01-01T00:00:00Z":           {nil},
	} {
		for _, value := range values {
			got, err := driver.ParseStamp(value)
			require.NoError(t, err)
			assert.Equal(t, want, got.Format(time.RFC3339Nano), "%#v", value)
			assert.Same(t, time.UTC, got.Location())
		}
	}
}

func TestParseStampRefuses(t *testing.T) {
	for _, value := range []any{
		"", "yesterday", "01/03/2026", "10:00:00", "2026-02-30T10:00", "2026-03-01T25:00", "2026-03-01T10:00+99:00",
		"2026-03-01T10:00[Not/Known]", "2026-03-01T10:00[Local]", "NaN", "1e999", strings.Repeat("9", 1<<20),
		true, []any{1}, int64(-1), int64(math.MaxInt64), int64(1772359200000000), math.NaN(), math.Inf(1),
	} {
		got, err := driver.ParseStamp(value)
		require.ErrorContains(t, err, "is not a timestamp", "%.64v", value)
		assert.Less(t, len(err.Error()), 200)
		assert.Zero(t, got)
	}
}

func FuzzParseStamp(f *testing.F) {
	for _, seed := range []string{"2026-03-01T10:00:00Z", "2026-03-01 10:00:00.5", "2026-03-01T19:00+09:00[Asia/Tokyo]",
		"1772359200.5"} {
		f.Add(seed, 1772359200123.0)
	}
	f.Fuzz(func(t *testing.T, text string, number float64) {
		for _, value := range []any{text, number} {
			at, err := driver.ParseStamp(value)
			if err != nil || at.Year() < 0 || at.Year() > 9999 {
				continue
			}
			again, err := driver.ParseStamp(at.Format("2006-01-02 15:04:05.999999999"))
			require.NoError(t, err)
			require.Equal(t, at, again)
		}
	})
}
