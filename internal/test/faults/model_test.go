//go:build linux

package faults

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// taskState is the model of one task. The zero value is a task that nobody has added.
type taskState struct {
	status             fleet.TaskStatus
	token              int64
	checkpoint, result string
}

// step reports whether an operation can come next, and what it leaves.
func (s taskState) step(o op) (possible bool, next taskState) {
	switch o.Verb {
	case add:
		return s == taskState{}, taskState{status: fleet.Pending}
	case claim:
		possible = s.status == fleet.Pending && o.Token == s.token+1 && o.Checkpoint == s.checkpoint
		s.status, s.token = fleet.InProgress, o.Token
		return possible, s
	case release:
		if s.status == fleet.Pending { // of a claim whose reply reached nobody
			s.status, s.token = fleet.InProgress, s.token+1
		}
		possible = s.status == fleet.InProgress
		s.status, s.token = fleet.Pending, s.token+1
		return possible, s
	case readTask:
		return s == taskState{fleet.TaskStatus(o.Status), o.Token, o.Checkpoint, o.Result}, s
	default:
		return s.stepAsOwner(o)
	}
}

func (s taskState) stepAsOwner(o op) (possible bool, next taskState) {
	if owns := s.status == fleet.InProgress && s.token == o.Token; !owns {
		return o.Outcome != stored, s
	}
	switch o.Verb {
	case progress:
		s.checkpoint = o.Checkpoint
	case complete:
		s.status, s.result = fleet.Completed, o.Result
	case fail:
		s.status, s.token = fleet.Pending, s.token+1
	case giveUp:
		s.status, s.token = fleet.Failed, s.token+1
	}
	return o.Outcome != refused, s
}

var taskModel = porcupine.Model{
	Init: func() any { return taskState{} },
	Step: func(state, input, _ any) (bool, any) { return state.(taskState).step(input.(op)) },
}

// checkTasks returns the history of each task that no order of its operations
// explains. That covers a second completion, a write with a stale token, a claim
// taken away with no event, and a task, checkpoint or result that was lost.
func checkTasks(ops []op) (broken []string) {
	byTask := map[string][]porcupine.Operation{}
	for _, o := range ops {
		if o.Task == "" {
			continue
		}
		operation := porcupine.Operation{Input: o, Return: math.MaxInt64}
		if !o.Call.IsZero() {
			operation.Call = o.Call.UnixNano()
		}
		if o.Outcome != unknown {
			operation.Return = o.Return.UnixNano()
		}
		byTask[o.Task] = append(byTask[o.Task], operation)
	}
	for _, task := range slices.Sorted(maps.Keys(byTask)) {
		if verdict := porcupine.CheckOperationsTimeout(taskModel, byTask[task], time.Minute); verdict != porcupine.Ok {
			var lines strings.Builder
			for _, operation := range byTask[task] {
				fmt.Fprint(&lines, "\n  ", operation.Input)
			}
			broken = append(broken, fmt.Sprintf("no order explains the history of %s (%s):%s", task, verdict, &lines))
		}
	}
	return broken
}
