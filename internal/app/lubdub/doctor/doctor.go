// Package doctor names what is wrong with a set-up, and the remedy, for `lubdub doctor`.
//
// It writes nothing. It judges how a fleet is wired; how its agents are doing is the check's
// to say. It always gives a report: a store that cannot be examined is a finding.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Level is how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Advice  Level = "advice" // it works, and may be what was meant
	Problem Level = "problem"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// Report is every finding, in the order of the checks.
type Report struct {
	Status   Level     `json:"status"` // the worst level
	Store    string    `json:"store,omitempty"`
	Findings []Finding `json:"findings"`
}

// Setup is where a program would get its settings from.
type Setup struct {
	Open   func() (*fleet.DB, error)
	Roster func() ([]string, error) // agents that should exist, if any are named
	Getenv func(string) string
	// OpenClaw says that the roster is a gateway's.
	OpenClaw bool
}

// Examine runs the checks, as far as the store allows.
func Examine(ctx context.Context, setup Setup) Report {
	r := Report{Status: OK}
	roster, err := setup.Roster()
	if err != nil {
		r.fail("settings", err)
	}
	db, err := setup.Open()
	if err != nil {
		r.fail("settings", err)
		return r
	}
	defer func() { _ = db.Close() }()
	r.Store = db.String()
	if !r.examineStore(ctx, db, setup.Getenv) {
		return r
	}
	f, err := gather(ctx, db, roster)
	if err != nil {
		r.fail("fleet", err)
		return r
	}
	if setup.OpenClaw {
		f.gateway = roster
	}
	r.examineFleet(f)
	return r
}

// Count returns how many findings have a level.
func (r *Report) Count(level Level) (n int) {
	for _, finding := range r.Findings {
		if finding.Level == level {
			n++
		}
	}
	return n
}

func (r *Report) add(f Finding) {
	if r.Findings = append(r.Findings, f); r.Status != Problem && f.Level != OK {
		r.Status = f.Level
	}
}

func (r *Report) fail(check string, err error) {
	hint := cmp.Or(errs.Hint(err), "Correct that, and run `lubdub doctor` again.")
	withoutDoctor := strings.NewReplacer(", or run `lubdub doctor`", "", "; run `lubdub doctor`", "")
	r.add(Finding{check, Problem, err.Error(), withoutDoctor.Replace(hint)})
}

// section collects the findings of one check.
type section struct {
	report *Report
	check  string
	found  bool
}

// run reports allWell if examine finds nothing.
func (r *Report) run(check, allWell string, examine func(*section)) {
	s := section{report: r, check: check}
	if examine(&s); !s.found && allWell != "" {
		r.add(Finding{Check: check, Level: OK, Detail: allWell})
	}
}

func (s *section) say(level Level, detail, remedy string) {
	s.found = true
	s.report.add(Finding{s.check, level, detail, remedy})
}

// list makes one finding of all the subjects with one fault, if there are any.
func (s *section) list(level Level, fault string, subjects []string, remedy string) {
	const maxListed = 10
	if len(subjects) == 0 {
		return
	}
	subjects = slices.Compact(slices.Sorted(slices.Values(subjects)))
	detail := fault + ": " + strings.Join(subjects[:min(len(subjects), maxListed)], ", ")
	if more := len(subjects) - maxListed; more > 0 {
		detail += fmt.Sprintf(" and %d more", more)
	}
	s.say(level, detail, remedy)
}
