package views_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func reader(f *fleettest.Fleet) views.Reader { return views.Of(storeio.From(f.DB)) }

func idsOf(tasks []fleet.Task) (ids []string) {
	for _, task := range tasks {
		ids = append(ids, task.ID)
	}
	return ids
}

func TestPagesHaveEveryTaskOnce(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		all := []string{"a", "b", "c"}
		f.Add(all...)
		for i := range 5 { // at one instant
			all = append(all, fmt.Sprint("twin-", i))
			fleettest.Must(delegation.Enqueue(f.Ctx, f.DB, delegation.Request{ID: all[len(all)-1], Description: "x"}))
		}
		for id, created := range map[string]any{"undated": nil, "undated too": nil, "as text": "2026-02-01T09:00:00-08:00"} {
			f.Write(driver.Change{Kind: driver.Task, Key: id, Set: driver.Props{"status": "pending", "created_at": created}})
			all = append(all, id)
		}
		for _, limit := range []int{0, 1, 3, len(all)} {
			var listed []string
			for cursor, more := "", true; more; more = cursor != "" {
				page := fleettest.Must(reader(f).Tasks(f.Ctx, views.TaskFilter{Status: "Pending", Limit: limit}, cursor))
				require.NotEmpty(f, page.Items, "a cursor promises more")
				listed, cursor = append(idsOf(page.Items), listed...), page.Next
			}
			assert.ElementsMatch(f, all, listed, "by %d", limit)
			first := slices.Index(listed, "a")
			assert.Equal(f, []string{"a", "b", "c"}, listed[first:first+3], "by %d", limit)
		}

		filter := views.TaskFilter{Status: fleet.Pending, Limit: 3}
		page := fleettest.Must(reader(f).Tasks(f.Ctx, filter, ""))
		fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Cancel, page.Items[2].ID))
		f.Store.Advance(time.Second)
		f.Add("newer")
		rest := fleettest.Must(reader(f).Tasks(f.Ctx, views.TaskFilter{Status: fleet.Pending}, page.Next))
		assert.ElementsMatch(f, all, append(idsOf(page.Items), idsOf(rest.Items)...), "changes between pages move nothing")

		for _, cursor := range []string{"17", "e30", "not a cursor"} {
			_, err := reader(f).Tasks(f.Ctx, filter, cursor)
			assert.ErrorIs(f, err, fleet.ErrInvalid, cursor)
		}
	})
}

func TestAListHasTheStartOfEachTextAndAllElse(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		long := strings.Repeat("é", 1<<18)
		f.Enqueue(delegation.Request{ID: "t", To: "a", Project: "p", DelegatedBy: "b", Timeout: time.Minute})
		claim := f.Claim("a")
		f.OK(claim.Progress(f.Ctx, heartbeat.Progress{Step: "one", Checkpoint: "page=3"}))
		f.OK(claim.Complete(f.Ctx, long))

		listed := fleettest.Must(reader(f).Tasks(f.Ctx, views.TaskFilter{ClaimedBy: "a", Project: "p"}, "")).Items[0]
		assert.Equal(f, long[:1020]+"…", listed.Results)
		assert.Equal(f, f.Task("t").Task, fleettest.Must(reader(f).Whole(f.Ctx, listed)))
		listed.Results = long
		assert.Equal(f, f.Task("t").Task, listed)
	})
}

func TestEventsByAgentTaskAndCode(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		_, err := f.Store.Commit(f.Ctx, driver.Commit{Changes: []driver.Change{{
			Kind: driver.Event, Key: "of an earlier release", Expect: driver.New,
			Set: driver.Props{"at": f.Store.Now(), "code": "AGENT_DEAD", "subject": "writer"},
		}}})
		f.OK(err)
		f.Store.Advance(time.Hour)
		writer := f.Up("writer")
		f.Add("job", "writer") // the second has an agent's name
		f.Claim("writer", heartbeat.WithInstance(writer.Instance()))
		f.OK(writer.ReportExit(f.Ctx, heartbeat.Exit{Planned: true, Detail: "was stopped"}))
		fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Cancel, "writer"))
		f.OK(f.Op.SetMode(f.Ctx, "writer", fleet.Paused))

		told := func(filter views.EventFilter) (lines []string) {
			filter.Limit = 1
			for cursor, more := "", true; more; more = cursor != "" {
				page := fleettest.Must(reader(f).Events(f.Ctx, filter, cursor))
				for _, e := range page.Items {
					lines = slices.Insert(lines, 0, fmt.Sprintf("%s agent=%s task=%s", e.Code, e.Agent, e.Task))
				}
				cursor = page.Next
			}
			return lines
		}
		death, orphan := "AGENT_DEAD agent=writer task=", "TASK_ORPHAN agent=writer task=job"
		cancel, pause := "OPERATOR agent= task=writer", "OPERATOR agent=writer task="
		assert.Equal(f, []string{death, orphan, cancel, pause}, told(views.EventFilter{}))
		assert.Equal(f, []string{death, orphan, pause}, told(views.EventFilter{Agent: "writer"}))
		assert.Equal(f, []string{orphan, pause}, told(views.EventFilter{Agent: "writer", Since: time.Minute}))
		assert.Equal(f, []string{pause}, told(views.EventFilter{Agent: "writer", Code: "operator"}))
		assert.Equal(f, []string{cancel}, told(views.EventFilter{Task: "writer"}))
		assert.Equal(f, []string{orphan}, told(views.EventFilter{Task: "job", Agent: "writer"}))
		assert.Equal(f, []string{pause}, told(views.EventFilter{Agent: "writer", From: 3}))
		assert.Empty(f, told(views.EventFilter{Task: "job", Agent: "other"}))
	})
}
