package drivertest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

func loadEmpty(f *fixture) {
	snapshot, err := f.store.Load(f.at(noon).ctx, byKey(driver.Task, "t"), driver.Select{Kind: driver.Task, View: driver.Heads})
	require.NoError(f, err)
	assert.Equal(f, noon, snapshot.Now)
	require.Len(f, snapshot.Records, 2)
	assert.Empty(f, slices.Concat(snapshot.Records...))
	assert.Empty(f, f.load(driver.Select{Kind: driver.Meta}), "a Load writes nothing")
	assert.NotEmpty(f, f.store.String())

	f.commit(agent("a"))
	snapshot, err = f.open().Load(f.ctx, byKey(driver.Agent, "a"))
	require.NoError(f, err)
	assert.False(f, snapshot.Missing)
	assert.WithinDuration(f, time.Now(), snapshot.Now, time.Hour)
	assert.Equal(f, []string{"a"}, keysOf(snapshot.Records[0]), "another handle sees a write at once")
}

func loadEveryKind(f *fixture) {
	var changes []driver.Change
	var selects []driver.Select
	for _, kind := range driver.Kinds() {
		selects = append(selects, byKey(kind, "same"))
		if kind != driver.LegacyBeat {
			changes = append(changes,
				driver.Change{Kind: kind, Key: "same", Expect: driver.New, Set: driver.Props{"kind": string(kind)}})
		}
	}
	f.commit(changes...)
	snapshot, err := f.store.Load(f.ctx, selects...)
	require.NoError(f, err)
	for i, kind := range driver.Kinds() {
		if kind == driver.LegacyBeat {
			assert.Empty(f, snapshot.Records[i])
		} else if assert.Equal(f, []string{"same"}, keysOf(snapshot.Records[i]), kind) {
			assert.Equal(f, string(kind), snapshot.Records[i][0].Props["kind"])
		}
	}
}

func loadValues(f *fixture) {
	plain := driver.Props{
		"text": "x", "blank": "", "digits": "007", "yes": true, "no": false, "zero": int64(0),
		"most": int64(math.MaxInt64), "least": int64(math.MinInt64), "fraction": 0.1, "long": strings.Repeat("é", 1<<19),
	}
	f.commit(put(driver.Task, "t", plain))
	f.commit(put(driver.Task, "t",
		driver.Props{"time": noon.In(time.FixedZone("", 5*3600)), "list": []string{"b", "a", ""}, "whole": 2.0}))
	got := f.get(driver.Task, "t")
	for name, want := range plain {
		assert.Equal(f, want, got[name], name)
	}
	assert.Equal(f, noon, f.time(got["time"]))
	assert.EqualValues(f, 2, got["whole"])
	assert.Contains(f, []any{[]string{"b", "a", ""}, []any{"b", "a", ""}}, got["list"])
}

func loadKeys(f *fixture) {
	f.commit(agent("a"), agent("A"), agent("b"))
	named := func(keys []string) []string { return f.keys(driver.Select{Kind: driver.Agent, Keys: keys}) }
	assert.ElementsMatch(f, []string{"a", "A", "b"}, named(nil))
	assert.Empty(f, named([]string{}))
	assert.Empty(f, named([]string{""}))
	assert.ElementsMatch(f, []string{"a", "b"}, named([]string{"b", "nobody", "a", "b"}))
}

func loadConditions(f *fixture) {
	f.commit(
		put(driver.Task, "a",
			driver.Props{driver.Status: "x", "n": int64(9), "on": true, driver.NotBefore: noon.Add(-time.Nanosecond)}),
		put(driver.Task, "b", driver.Props{driver.Status: "x", "n": int64(10), "on": false, driver.NotBefore: noon}),
		put(driver.Task, "c", driver.Props{driver.Status: "y", "n": int64(11), driver.NotBefore: noon.Add(time.Nanosecond)}),
		put(driver.Task, "d", driver.Props{"other": "x"}),
	)
	where := func(field string, op driver.Op, value any) []driver.Cond {
		return []driver.Cond{{Field: field, Op: op, Value: value}}
	}
	rows := []struct {
		where []driver.Cond
		want  string
	}{
		{where(driver.Status, driver.Equal, "x"), "ab"},
		{where("n", driver.Equal, int64(10)), "b"},
		{where("on", driver.Equal, true), "a"},
		{where("on", driver.Equal, false), "b"},
		{where(driver.Status, driver.Unequal, "x"), "c"},
		{where(driver.Status, driver.OneOf, []string{"y", "z"}), "c"},
		{where(driver.Status, driver.OneOf, []string{}), ""},
		{where("n", driver.AtMost, int64(10)), "ab"},
		{where("n", driver.AtLeast, int64(10)), "bc"},
		{where(driver.NotBefore, driver.AtMost, noon), "ab"},
		{where(driver.NotBefore, driver.AtLeast, noon.In(time.FixedZone("", -3600))), "bc"},
		{where(driver.NotBefore, driver.Due, nil), "ab"},
		{where("on", driver.Present, nil), "ab"},
		{where("on", driver.Absent, nil), "cd"},
		{where(driver.Status, driver.Absent, nil), "d"},
		{append(where(driver.NotBefore, driver.Due, nil), driver.Is(driver.Status, "x"), driver.Is("on", false)), "b"},
	}
	var selects []driver.Select
	for _, row := range rows {
		selects = append(selects, driver.Select{Kind: driver.Task, Where: row.where})
	}
	selects = append(selects, driver.Select{Kind: driver.Task, Keys: []string{"b", "c"}, Where: rows[0].where})
	snapshot, err := f.store.Load(f.at(noon).ctx, selects...)
	require.NoError(f, err)
	for i, row := range rows {
		assert.ElementsMatch(f, strings.Split(row.want, ""), keysOf(snapshot.Records[i]), "%+v", row.where)
	}
	assert.Equal(f, []string{"b"}, keysOf(snapshot.Records[len(rows)]), "keys and conditions together")
}

func loadOrder(f *fixture) {
	whole := noon.Truncate(time.Second) // as text, it would sort after its fractions
	f.commit(
		put(driver.Task, "a", driver.Props{"n": int64(100), "when": whole.Add(time.Millisecond), "big": "x"}),
		put(driver.Task, "b", driver.Props{"n": int64(9), "when": whole.Add(time.Second), "big": "x"}),
		put(driver.Task, "c", driver.Props{"n": int64(20), "when": whole, "big": "x"}),
	)
	assert.Equal(f, []string{"b", "c", "a"}, f.keys(driver.Select{Kind: driver.Task, OrderBy: "n"}))
	latest := f.load(driver.Select{Kind: driver.Task, OrderBy: "when", Descending: true, Limit: 2,
		Omit: []string{"big", "never"}})
	require.Equal(f, []string{"b", "a"}, keysOf(latest))
	assert.Nil(f, latest[0].Props["big"])
	assert.Equal(f, int64(9), latest[0].Props["n"])

	long := "a\x00" + strings.Repeat("é", 1<<16)
	f.commit(put(driver.Task, "d", driver.Props{"long": long, "short": "é", "yes": true, "n": int64(1)}))
	undated := f.load(driver.Select{
		Kind: driver.Task, Where: []driver.Cond{{Field: "when", Op: driver.Undated}},
		Only: []string{"yes", "n", "never"}, Clip: []string{"long", "short", "none"},
	})
	require.Equal(f, []string{"d"}, keysOf(undated))
	brief := undated[0].Props
	assert.Equal(f, []any{true, int64(1), nil, "é", nil},
		[]any{brief["yes"], brief["n"], brief["never"], brief["short"], brief["none"]})
	assert.True(f, strings.HasPrefix(brief["long"].(string), long[:driver.ClipLength]))
}

func loadHeads(f *fixture) {
	f.commit(queue("p"), queue("q"), queue("idle"),
		ready("p0 second", "p", 0, 20), ready("p0", "p", 0, 10), ready("p4", "p", driver.LastRank, 1), ready("q2", "q", 2, 5),
		ready("held", "p", 1, 1, driver.Props{driver.Status: driver.InProgress}),
		ready("delayed", "p", 1, 1, driver.Props{driver.Rank: nil, driver.NotBefore: noon}),
		ready("reassigned", "q", 2, 1, driver.Props{driver.AssignedTo: "p"}),
	)
	heads := func(queues []string) []string {
		return f.keys(driver.Select{Kind: driver.Task, View: driver.Heads, Keys: queues})
	}
	assert.ElementsMatch(f, []string{"p0", "p4", "q2"}, heads(nil))
	assert.ElementsMatch(f, []string{"p0", "p4"}, heads([]string{"p", "idle", "unknown"}))
	assert.Empty(f, heads([]string{}))
}

func loadUnfiled(f *fixture) {
	f.commit(queue("p"), queue("q"), queue("idle"),
		ready("filed", "p", 2, 1),
		ready("pooled", "any", 2, 1, driver.Props{driver.AssignedTo: nil, driver.FiledTo: ""}),
		ready("delayed", "p", 2, 1, driver.Props{driver.Rank: nil, driver.NotBefore: noon}),
		ready("done", "idle", 2, 1, driver.Props{driver.Status: "completed", driver.Rank: nil}),
		put(driver.Task, "foreign", driver.Props{driver.Status: driver.Pending, driver.Description: "x"}),
		put(driver.Task, "only assigned", driver.Props{driver.Status: driver.Pending, driver.AssignedTo: "p"}),
		put(driver.Task, "bare", driver.Props{driver.Status: driver.Pending}),
		put(driver.Task, "blank", driver.Props{driver.Status: driver.Pending, driver.Description: "", driver.AssignedTo: ""}),
		ready("reset", "q", 2, 1, driver.Props{driver.Rank: nil}),
		ready("reassigned", "q", 2, 1, driver.Props{driver.AssignedTo: "p"}),
		ready("unassigned", "q", 2, 1, driver.Props{driver.AssignedTo: nil, driver.Description: "x"}),
		ready("raised", "q", 2, 1, driver.Props{driver.Priority: "high"}),
	)
	unfiled := driver.Select{Kind: driver.Task, View: driver.Unfiled}
	assert.ElementsMatch(f, []string{"foreign", "only assigned", "reset", "reassigned", "unassigned", "raised"}, f.keys(unfiled))
	unfiled.Where = []driver.Cond{{Field: driver.AssignedTo, Op: driver.OneOf, Value: []string{"p", "nobody"}}}
	assert.ElementsMatch(f, []string{"only assigned", "reassigned"}, f.keys(unfiled))
	for key, at := range map[string]any{"timed": noon, "text": "2020-01-01 10:00:00", "number": int64(1_600_000_000)} {
		f.commit(put(driver.Task, key, driver.Props{driver.Status: driver.Pending, driver.AssignedTo: "p", driver.CreatedAt: at}))
	}
	unfiled.Where = append(unfiled.Where, driver.Cond{Field: driver.CreatedAt, Op: driver.AtMost, Value: noon})
	assert.Subset(f, f.keys(unfiled), []string{"timed", "text", "number"})
	unfiled.Where = []driver.Cond{{Field: driver.CreatedAt, Op: driver.AtLeast, Value: noon}}
	assert.Contains(f, f.keys(unfiled), "timed")
	unfiled.Limit, unfiled.Where = 2, nil
	assert.Len(f, f.keys(unfiled), 2)

	depths := map[string]any{}
	for _, record := range f.load(driver.Select{Kind: driver.Task, View: driver.Depths}) {
		depths[record.Key] = record.Props[driver.Depth]
	}
	assert.Equal(f, map[string]any{"p": int64(2), "q": int64(4), "any": int64(1)}, depths)
}

// A caller guards on what it read, so a record that no longer matches would be
// acted on: a completed task released as held, or a retried one pruned as old.
// Nor may it hide the next one, or a busy queue would look empty.
func loadWhileChanging(f *fixture) {
	const queueCount, rounds = 100, 10
	var queues []string
	for i := range queueCount {
		queues = append(queues, fmt.Sprint("q", i))
	}
	inEachQueue := func(order int64, set driver.Props) (commit driver.Commit) {
		for _, name := range queues {
			commit.Changes = append(commit.Changes, ready(fmt.Sprint(name, "-", order), name, 0, order, set))
		}
		return commit
	}
	selects := []driver.Select{
		{Kind: driver.Task, Where: []driver.Cond{driver.Is(driver.Status, driver.Pending)}},
		{Kind: driver.Task,
			Where: []driver.Cond{driver.Is(driver.Own, true), {Field: driver.EndedAt, Op: driver.AtMost, Value: noon}}},
		{Kind: driver.Task, View: driver.Heads, Keys: queues},
		{Kind: driver.Task, View: driver.Unfiled},
	}
	meetsAll := driver.Props{driver.Own: true, driver.EndedAt: noon, driver.Priority: "high"}
	meetsNone := driver.Props{driver.Status: "changed", driver.EndedAt: nil}
	f.commit(inEachQueue(2, meetsAll).Changes...) // these never change

	var done atomic.Bool
	f.together(len(selects)+1, func(i int, store driver.Store) error {
		if i == len(selects) {
			defer done.Store(true)
			for _, set := range slices.Repeat([]driver.Props{meetsAll, meetsNone}, rounds) {
				if _, err := store.Commit(f.ctx, inEachQueue(1, set)); err != nil {
					return err
				}
			}
			return nil
		}
		tested := []string{driver.Status, driver.EndedAt, driver.Status, driver.Status}[i]
		for !done.Load() {
			snapshot, err := store.Load(f.ctx, selects[i])
			if err != nil {
				return err
			}
			found := snapshot.Records[0]
			stray := slices.IndexFunc(found, func(r driver.Record) bool { return r.Props[tested] == meetsNone[tested] })
			switch {
			case stray >= 0:
				return fmt.Errorf("select %d returned %v", i, found[stray])
			case len(found) < queueCount:
				return fmt.Errorf("select %d returned only %d records", i, len(found))
			}
		}
		return nil
	})
}

func hostileText(f *fixture) {
	for _, text := range []string{
		`'); DROP TABLE tasks; --`, "`}) DETACH DELETE n //", `"\"\\u0041\`, `$now ? %s %_ $.status`, `<b>&</b>`,
		`{"a":[1]}`, "null", "12", "1e3", "true", "2026-03-01T12:00:00Z", "é漢\u2028🫀", "a\nb\tc",
	} {
		f.commit(agent(text), queue(text), ready(text, text, 0, 1, driver.Props{"text": text + "\x00."}),
			put(driver.Instance, text, driver.Props{driver.Open: true}))
		assert.Equal(f, 1, f.beat(text, text).Stamped, text)
		assert.Equal(f, []string{text},
			f.keys(driver.Select{Kind: driver.Task, Where: []driver.Cond{driver.Is(driver.AssignedTo, text)}}))
		assert.Equal(f, []string{text}, f.keys(driver.Select{Kind: driver.Task, View: driver.Heads, Keys: []string{text}}))
		assert.Equal(f, text, f.take(claim(text, text, text)).Task.Key)
		assert.Equal(f, text+"\x00.", f.get(driver.Task, text)["text"])
		assert.ErrorIs(f, f.try(guard(text, driver.Props{"text": text + "\x00!"})), driver.ErrConflict, text)
		assert.NoError(f, f.try(guard(text, driver.Props{"text": text + "\x00.", driver.ClaimID: text})), text)
	}
}

func endedContext(f *fixture) {
	f.commit(agent("a"))
	ctx, cancel := context.WithCancel(f.ctx)
	cancel()
	_, err := f.store.Load(ctx, byKey(driver.Agent, "a"))
	assert.ErrorIs(f, err, driver.ErrUnavailable)
	assert.ErrorIs(f, err, context.Canceled)
	assert.NotNil(f, f.get(driver.Agent, "a"), "the handle is still good")
}
