package records

import (
	"cmp"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// RunningMutes returns those that have not ended, by subject.
func RunningMutes(all []Mute, now time.Time) []fleet.Mute {
	running := []fleet.Mute{}
	for _, m := range all {
		if m.Subject == MuteAll {
			m.Subject = ""
		}
		if m.Until.After(now) {
			running = append(running, fleet.Mute{Subject: m.Subject, Until: m.Until})
		}
	}
	slices.SortFunc(running, func(a, b fleet.Mute) int { return cmp.Compare(a.Subject, b.Subject) })
	return running
}
