package rollup_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/rollup"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

var noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func TestEveryCountIsStoredInItsPlace(t *testing.T) {
	row := rollup.Row{Agent: "odd,\"\nname", Model: "m", At: noon, Lengths: rollup.Lengths{"1200:3"}}
	counts := reflect.ValueOf(&row.Counts).Elem()
	for i, field := range reflect.VisibleFields(counts.Type()) {
		if !field.Anonymous {
			counts.FieldByIndex(field.Index).SetInt(int64(i))
		}
	}
	var sheet rollup.Sheet
	sheet.Add(row)
	assert.EqualValues(t, "\"odd,\"\"\nname\",m,,1772366400,1200:3,1,2,4,5,6,3,7,8,9,15,16,17,10,11,12,13,14\n", sheet.Text())
	assert.Equal(t, []rollup.Row{row}, slices.Collect(sheet.Text().Rows()))
}

func TestASheetStaysSmall(t *testing.T) {
	var sheet rollup.Sheet
	for i := range 10_000 {
		cost := rollup.Counts{Spent: spend.Spent{Cost: spend.Money(i + 1)}}
		sheet.Add(rollup.Row{Agent: "a", Model: fmt.Sprint("m", i), At: noon, Counts: cost})
		sheet.Add(rollup.Row{Agent: "a", Task: fmt.Sprint("t", i%100), At: noon, Counts: cost})
		sheet.Add(rollup.Row{Agent: "b", At: noon, Lengths: rollup.LengthOf(time.Duration(i) * time.Millisecond)})
	}
	var total rollup.Counts
	var tasks []string
	rows := slices.Collect(sheet.Text().Rows())
	for _, row := range rows {
		if row.Task == "" {
			total.Add(row.Counts)
		} else {
			tasks = append(tasks, fmt.Sprint(row.Task, " ", int64(row.Cost)))
		}
	}
	assert.Len(t, rows, 65+3+1)
	assert.EqualValues(t, 10_000*10_001/2, total.Cost, "the models for which there is no room still count")
	assert.Equal(t, []string{"t99 10000", "t98 9999", "t97 9998"}, tasks)
	bins := rows[len(rows)-1].Lengths.Bins()
	assert.Less(t, len(bins), 300)
	assert.EqualValues(t, 9999, bins[len(bins)-1].Length)
}
