package sqlitestore

import (
	"cmp"
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/seam"
)

func (s *store) Beat(ctx context.Context, beat seam.Beat) (beaten seam.Beaten, err error) {
	err = s.write(ctx, func(t *tx) (err error) {
		beaten = seam.Beaten{}
		if beaten.PolicyVersion, err = t.revision(seam.PolicyKey); err != nil {
			return err
		}
		live, err := t.exec(`UPDATE instances SET props = json_remove(json_set(props, '$.last_seen', ?, '$.open', json('true')), '$.closed_at')
			WHERE key = ? AND `+field(seam.ExitedAt)+` IS NULL`, storable(t.now), beat.Instance)
		if live == 0 {
			return err
		}
		stamped, err := t.exec(`UPDATE agents SET props = json_set(props, '$.infra_heartbeat', ?)
			WHERE key IN (SELECT value FROM json_each(?))`, storable(t.now), toJSON(beat.Agents))
		beaten.Stamped = int(stamped)
		return err
	})
	return beaten, err
}

func (t *tx) revision(key string) (string, error) {
	meta, err := t.get(seam.Meta, key)
	revision, _ := meta[seam.Revision].(string)
	return revision, err
}

func (s *store) Take(ctx context.Context, take seam.Take) (taken seam.Taken, err error) {
	err = s.write(ctx, func(t *tx) (err error) {
		taken.Outcome, taken.Task, err = t.take(take)
		return err
	})
	return taken, err
}

func (t *tx) take(take seam.Take) (seam.Outcome, seam.Record, error) {
	var none seam.Record
	revision, err := t.revision(seam.DispatchKey)
	if err != nil {
		return "", none, err
	}
	var stamped int64
	if revision == take.Revision && !seam.Passed(take.Deadline, t.now) {
		stamped, err = t.exec("UPDATE agents SET props = json_set(props, '$.last_heartbeat', ?) WHERE key = ?", storable(t.now), take.Agent)
		if err != nil {
			return "", none, err
		}
	}
	switch replayed, err := t.records("SELECT key, props FROM tasks WHERE "+field(seam.ClaimID)+" = ?", take.ClaimID); {
	case len(replayed) > 0:
		return seam.Took, replayed[0], err
	case err != nil || stamped == 0:
		return seam.LookAgain, none, err
	}

	head, err := t.firstReady(take.Queues)
	switch {
	case err != nil || head.Props == nil:
		return seam.Empty, none, err
	case head.Props[seam.Solo] != nil:
		return seam.LookAgain, none, nil
	}
	queue, _ := head.Props[seam.QueueName].(string)
	if _, err := t.exec("UPDATE queues SET props = json_set(props, '$.taken_at', ?) WHERE key = ?", storable(t.now), queue); err != nil {
		return "", none, err
	}
	head.Props[seam.Token], head.Props[seam.ClaimID] = whole(head.Props[seam.Token])+1, take.ClaimID
	return seam.Took, head, t.patch(seam.Task, head.Key, head.Props, take.Set, take.Stamp...)
}

var headOfQueue = seekHead("key, props", "?", ">= 0", claimOrder)

func (t *tx) firstReady(queues []string) (first seam.Record, err error) {
	for _, queue := range queues {
		heads, err := t.records(headOfQueue, queue)
		if err != nil {
			return first, err
		}
		for _, head := range heads {
			by := func(name string) int { return cmp.Compare(whole(head.Props[name]), whole(first.Props[name])) }
			if first.Props == nil || cmp.Or(by(seam.Rank), by(seam.Order)) < 0 {
				first = head
			}
		}
	}
	return first, nil
}

func whole(value any) int64 {
	number, _ := value.(int64)
	return number
}

// Commit tests and writes record by record; a conflict rolls back what came before.
// Links are not stored, because a task's claimed_by says the same.
func (s *store) Commit(ctx context.Context, commit seam.Commit) (now time.Time, err error) {
	err = s.write(ctx, func(t *tx) error {
		if now = t.now; seam.Passed(commit.Deadline, now) {
			return seam.ErrConflict
		}
		for _, change := range commit.InLockOrder() {
			if err := t.apply(change); err != nil {
				return err
			}
		}
		return nil
	})
	return now, err
}

func (t *tx) apply(change seam.Change) error {
	props, err := t.get(change.Kind, change.Key)
	switch exists := props != nil; {
	case err != nil:
		return err
	case !change.Expect.Allows(exists), exists && !factsHold(change.Facts, props):
		return seam.ErrConflict
	case change.Delete:
		_, err = t.exec("DELETE FROM "+table(change.Kind)+" WHERE key = ?", change.Key)
		return err
	case exists && len(change.Set)+len(change.Stamp) == 0, !exists && !change.Expect.Creates():
		return nil
	case !exists:
		props = seam.Props{}
		if change.Kind == seam.Event {
			if props[seam.Seq], err = t.nextSeq(); err != nil {
				return err
			}
		}
	}
	return t.patch(change.Kind, change.Key, props, change.Set, change.Stamp...)
}

func factsHold(facts, props seam.Props) bool {
	for name, value := range facts {
		if toJSON(storable(value)) != toJSON(props[name]) {
			return false
		}
	}
	return true
}

func (t *tx) nextSeq() (int64, error) {
	counter, err := t.get(seam.Meta, seam.SequenceKey)
	if err != nil {
		return 0, err
	}
	next := whole(counter[seam.Seq]) + 1
	return next, t.patch(seam.Meta, seam.SequenceKey, seam.Props{seam.Seq: next}, nil)
}
