package records

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/seam"
)

func TestARecordThatChangedBetweenTheSeekAndTheReadIsLeftOut(t *testing.T) {
	var tasks []Task
	for name, c := range map[string]struct {
		part Part
		want []string
	}{
		"held":       {HeldTasks(&tasks), []string{"in_progress"}},
		"held alone": {HeldTasks(&tasks, seam.Is(seam.Solo, true)), nil},
		"unfinished": {Where(&tasks, UnfinishedRun()), []string{"in_progress"}},
		"due":        {DueTasks(&tasks), []string{"pending"}},
		"unfiled":    {UnfiledTasks(&tasks, 0), []string{"pending"}},
		"heads":      {Heads(&tasks, nil), []string{"pending"}},
	} {
		var found []seam.Record
		for _, status := range []string{"pending", "in_progress", "completed"} {
			found = append(found, seam.Record{Key: status, Props: seam.Props{seam.Status: status}})
		}
		c.part.fill([][]seam.Record{found})
		var kept []string
		for _, task := range tasks {
			kept = append(kept, task.ID)
		}
		assert.Equal(t, c.want, kept, name)
	}
}
