package sqlitestore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

func (s *store) Beat(ctx context.Context, beat driver.Beat) (beaten driver.Beaten, err error) {
	err = s.write(ctx, func(t *tx) (err error) {
		beaten = driver.Beaten{}
		if beaten.PolicyVersion, err = t.revision(driver.PolicyKey); err != nil {
			return err
		}
		live, err := t.exec(`UPDATE instances
			SET props = json_remove(json_set(props, '$.last_seen', ?, '$.open', json('true')), '$.closed_at')
			WHERE key = ? AND `+field(driver.ExitedAt)+` IS NULL`, storable(t.now), beat.Instance)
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
	meta, err := t.get(driver.Meta, key)
	revision, _ := meta[driver.Revision].(string)
	return revision, err
}

func (s *store) Take(ctx context.Context, take driver.Take) (taken driver.Taken, err error) {
	err = s.write(ctx, func(t *tx) (err error) {
		taken.Outcome, taken.Task, err = t.take(take)
		return err
	})
	return taken, err
}

func (t *tx) take(take driver.Take) (driver.Outcome, driver.Record, error) {
	var none driver.Record
	revision, err := t.revision(driver.DispatchKey)
	if err != nil {
		return "", none, err
	}
	var stamped int64
	if revision == take.Revision && !driver.Passed(take.Deadline, t.now) {
		stamped, err = t.exec("UPDATE agents SET props = json_set(props, '$.last_heartbeat', ?) WHERE key = ?",
			storable(t.now), take.Agent)
		if err != nil {
			return "", none, err
		}
	}
	switch replayed, err := t.records("SELECT key, props FROM tasks WHERE "+field(driver.ClaimID)+" = ?", take.ClaimID); {
	case len(replayed) > 0:
		return driver.Took, replayed[0], err
	case err != nil || stamped == 0:
		return driver.LookAgain, none, err
	}

	head, err := t.firstReady(take.Queues)
	switch {
	case err != nil || head.Props == nil:
		return driver.Empty, none, err
	case head.Props[driver.Solo] != nil:
		return driver.LookAgain, none, nil
	}
	queue, _ := head.Props[driver.QueueName].(string)
	const stampQueue = "UPDATE queues SET props = json_set(props, '$.taken_at', ?) WHERE key = ?"
	if _, err := t.exec(stampQueue, storable(t.now), queue); err != nil {
		return "", none, err
	}
	set := driver.Props{driver.Token: whole(head.Props[driver.Token]) + 1, driver.ClaimID: take.ClaimID}
	maps.Copy(set, take.Set)
	changes, err := t.patch(driver.Task, head.Key, set, take.Stamp...)
	maps.Copy(head.Props, changes)
	maps.DeleteFunc(head.Props, func(_ string, value any) bool { return value == nil })
	return driver.Took, head, err
}

var headOfQueue = seekHead("key, props", "?", ">= 0", claimOrder)

func (t *tx) firstReady(queues []string) (first driver.Record, err error) {
	for _, queue := range queues {
		heads, err := t.records(headOfQueue, queue)
		if err != nil {
			return first, err
		}
		for _, head := range heads {
			by := func(name string) int { return cmp.Compare(whole(head.Props[name]), whole(first.Props[name])) }
			if first.Props == nil || cmp.Or(by(driver.Rank), by(driver.Order)) < 0 {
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
func (s *store) Commit(ctx context.Context, commit driver.Commit) (now time.Time, err error) {
	err = s.write(ctx, func(t *tx) error {
		if now = t.now; driver.Passed(commit.Deadline, now) {
			return driver.ErrConflict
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

func (t *tx) apply(change driver.Change) error {
	if change.Kind.Since() > t.schema {
		if err := t.define(createTable(change.Kind)); err != nil {
			return err
		}
	}
	props, err := t.facts(change.Kind, change.Key, slices.AppendSeq([]string{}, maps.Keys(change.Facts)))
	switch exists := props != nil; {
	case err != nil:
		return err
	case !change.Expect.Allows(exists), exists && !factsHold(change.Facts, props):
		return driver.ErrConflict
	case change.Delete:
		_, err = t.exec("DELETE FROM "+table(change.Kind)+" WHERE key = ?", change.Key)
		return err
	case exists && len(change.Set)+len(change.Stamp) == 0, !exists && !change.Expect.Creates():
		return nil
	case !exists && change.Kind == driver.Event:
		seq, err := t.nextSeq()
		if err != nil {
			return err
		}
		numbered := driver.Props{driver.Seq: seq}
		maps.Copy(numbered, change.Set)
		change.Set = numbered
	}
	_, err = t.patch(change.Kind, change.Key, change.Set, change.Stamp...)
	return err
}

func factsHold(facts, props driver.Props) bool {
	for name, value := range facts {
		if toJSON(storable(value)) != toJSON(props[name]) {
			return false
		}
	}
	return true
}

func (t *tx) nextSeq() (int64, error) {
	counter, err := t.get(driver.Meta, driver.SequenceKey)
	if err != nil {
		return 0, err
	}
	next := whole(counter[driver.Seq]) + 1
	_, err = t.patch(driver.Meta, driver.SequenceKey, driver.Props{driver.Seq: next})
	return next, err
}
