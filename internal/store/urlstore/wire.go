// Package urlstore is a store behind a monitor's URL. Open gives the driver, and a Server is the monitor's end of it.
//
// The driver's calls travel as they are, so no verb is written again. The monitor's store stays the authority on
// facts and on time. A monitor that does not answer is a store that is away: the outcome of a write is then unknown.
package urlstore

import (
	"maps"
	"strconv"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Prefix starts the routes. They are internal, and name the stored format that they speak.
var Prefix = "/api/v1/store/" + strconv.Itoa(driver.Format) + "/"

// The calls, as the last part of a route.
const (
	beatCall   = "beat"
	takeCall   = "take"
	commitCall = "commit"
	loadCall   = "load"
	outageCall = "outage"
)

// Reads reports whether a path is that of a call that writes nothing.
func Reads(path string) bool { return path == Prefix+loadCall || path == Prefix+outageCall }

// Bodies are CBOR. Unlike JSON it keeps whole numbers, fractions and times apart, which guards compare.
const contentType = "application/cbor"

// The codes of refusals that the driver tells apart.
const (
	codeConflict = "conflict"
	codeRefused  = "refused"
)

// outage is a driver.Outage, with its error in words.
type outage struct {
	Refusal, Hint, Event string
	Ended                time.Time
}

// The options are constants, so they cannot fail.
var (
	encoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC, TimeTag: cbor.EncTagRequired}.EncMode()
	// requests are as deep as a list in a Commit's properties, and no deeper.
	requests, _ = cbor.DecOptions{
		IntDec: cbor.IntDecConvertSignedOrFail, MaxNestedLevels: 5, ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
	}.DecMode()
	replies, _ = cbor.DecOptions{
		IntDec: cbor.IntDecConvertSignedOrFail, MaxArrayElements: 1 << 30, UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode()
)

// keepZeroTimes returns props in which the zero time, which CBOR would send as null, stays a value.
func keepZeroTimes(props driver.Props) driver.Props {
	for name, value := range props {
		if at, ok := value.(time.Time); ok && at.IsZero() {
			props = maps.Clone(props)
			props[name] = cbor.Tag{Number: 0, Content: at.UTC().Format(time.RFC3339)}
		}
	}
	return props
}
