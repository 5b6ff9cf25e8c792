package wake

import (
	"maps"
	"slices"
	"time"
)

// Want is what a caller waits for.
type Want struct {
	// Revision is the dispatch revision that it last read. Any other wakes it, unless it waits for Tasks.
	Revision string
	// Tasks are how it last found some tasks, by id. A change of one wakes it.
	Tasks map[string]TaskState
	// Claims marks a claimer, which also files the tasks that fall due. A ready task in one of its Queues wakes it.
	Claims bool
	Queues []string
	// Every is the time between looks. With 0 it follows the store and the size of the fleet.
	Every time.Duration
}

// TaskState changes whenever a task is claimed, released or ended. That of a missing task is zero.
type TaskState struct {
	Status    string
	Token     int64
	ClaimedAt int64 // other programs claim without raising the token
}

func (w Want) outdatedBy(seen Result) bool {
	for id, state := range w.Tasks {
		if seen.Tasks[id] != state {
			return true
		}
	}
	return len(w.Tasks) == 0 && w.Revision != seen.Revision
}

// Question is what one look has to find out, besides the revision.
type Question struct {
	Claims bool
	Queues []string
	Tasks  []string
	// Enrol asks that this process be counted in the crowd.
	Enrol bool
}

// Result is the answer.
type Result struct {
	Revision string
	Ready    map[string]bool // the queues that have a ready task
	Tasks    map[string]TaskState
	// FilingIn is how long until a delay ends or a scan is due. Those take no write.
	FilingIn time.Duration
	Crowd    int // how many processes of the fleet wait for work
	Enrolled bool
}

const (
	// CountEvery is how often a process that waits for work has itself counted.
	CountEvery = time.Minute
	// enrolAfter keeps programs of one claim out of the count.
	enrolAfter = time.Second
	// portionGrowth is how many times more waiters a look wakes than the last, while their queue stays full.
	portionGrowth = 4
)

func ask(wants []Want) (q Question) {
	for _, want := range wants {
		q.Claims, q.Enrol = q.Claims || want.Claims, q.Enrol || want.Claims && want.Every == 0
		q.Queues = append(q.Queues, want.Queues...)
		q.Tasks = slices.AppendSeq(q.Tasks, maps.Keys(want.Tasks))
	}
	slices.Sort(q.Tasks)
	slices.Sort(q.Queues)
	q.Queues, q.Tasks = slices.Compact(q.Queues), slices.Compact(q.Tasks)
	return q
}

// choose returns the indexes of the waiters to wake: at most a portion for each queue, so that one task does not
// wake a thousand long polls, with more if that left some out. After a failure all are woken, to meet it themselves.
func choose(wants []Want, seen Result, failed bool, portion int) (chosen []int, more bool) {
	given, filerNeeded := map[string]int{}, seen.FilingIn <= 0
	for i, want := range wants {
		open := slices.IndexFunc(want.Queues, func(queue string) bool { return seen.Ready[queue] && given[queue] < portion })
		switch {
		case failed, want.outdatedBy(seen):
		case open >= 0:
			given[want.Queues[open]]++
		case want.Claims && filerNeeded:
		default:
			more = more || slices.ContainsFunc(want.Queues, func(queue string) bool { return seen.Ready[queue] })
			continue
		}
		chosen, filerNeeded = append(chosen, i), filerNeeded && !want.Claims
	}
	return chosen, more
}

// pace is what a process knows about how often to look.
type pace struct {
	versioned bool
	crowd     int
	took      time.Duration // the last look
	behind    bool          // it left waiters asleep whose queue had a task
	workedAt  time.Time
}

const (
	// perProcess is what each idle process adds to the period. So the fleet's looks a second level off as it
	// grows, and some process still soon sees a task in the pool.
	perProcess = 30 * time.Millisecond
	// A version makes looks cheap, but only for a few processes: among more, one has always just written.
	perProcessVersioned, versionedFor = 10 * time.Millisecond, 18
	// headStart counts as that many processes more, or one that is alone would look as often as a fleet.
	headStart = 7
	slowest   = 10 * time.Second
	// A process that is behind looks at the pace of this many, so a burst has woken a hundred waiters within a second.
	// A shorter period would read again before the woken waiters have claimed, and wake more than are needed.
	catchUp = 4
	// Tasks come in runs. So a process looks again after a twentieth of the time since its last one,
	// though no more than four times as often as the rest.
	idleShare, mostEager = 20, 4
	// restPerLook backs off from a store that is slow to answer.
	restPerLook = 4
)

func (p pace) periodFor(processes int) time.Duration {
	cheap := 0
	if p.versioned {
		cheap = min(processes, versionedFor)
	}
	return min(time.Duration(cheap)*perProcessVersioned+time.Duration(processes-cheap)*perProcess, slowest)
}

func (p pace) period(want Want, now time.Time) time.Duration {
	if want.Every > 0 {
		return want.Every
	}
	usual := p.periodFor(headStart + max(p.crowd, 1))
	own := min(max(now.Sub(p.workedAt)/idleShare, usual/mostEager), usual)
	if p.behind {
		return min(own, p.periodFor(catchUp))
	}
	return max(own, min(restPerLook*p.took, slowest))
}
