package rollup

import (
	"cmp"
	"encoding/csv"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What a sheet keeps of each agent in each stretch.
const (
	DearestTasks = 3
	maxModels    = 64
	otherModels  = "(other)" // stands for those beyond maxModels
)

// Sheet adds up rows. The zero value has one stretch for all time.
type Sheet struct {
	// Stretch is the time within which rows are added together.
	Stretch time.Duration

	rows   map[rowKey]*Row
	models map[rowKey]int // by agent and stretch
}

type rowKey struct {
	start              int64
	agent, model, task string
}

func (s *Sheet) startOf(row *Row) int64 {
	if s.Stretch == 0 {
		return 0
	}
	return row.At.Truncate(s.Stretch).Unix()
}

// Add adds a row to the one of its agent, model and stretch.
func (s *Sheet) Add(row Row) {
	if s.rows == nil {
		s.rows, s.models = map[rowKey]*Row{}, map[rowKey]int{}
	}
	key := rowKey{s.startOf(&row), row.Agent, row.Model, row.Task}
	sum := s.rows[key]
	if agent := (rowKey{start: key.start, agent: key.agent}); sum == nil && row.Model != "" {
		if s.models[agent]++; s.models[agent] > maxModels {
			key.model = otherModels
			sum = s.rows[key]
		}
	}
	if sum == nil {
		sum = &Row{Agent: key.agent, Model: key.model, Task: key.task}
		s.rows[key] = sum
	}
	if row.At.After(sum.At) {
		sum.At = row.At
	}
	if row.Task == "" {
		sum.Add(row.Counts)
		sum.Lengths = append(sum.Lengths, row.Lengths...)
	} else if Dearer(row.Counts, sum.Counts) < 0 {
		sum.Counts = row.Counts
	}
}

// Dearer orders counts by their cost, dearest first. Unpriced tokens are never taken for free.
func Dearer(a, b Counts) int {
	return cmp.Or(cmp.Compare(b.Charged(), a.Charged()), cmp.Compare(b.Tokens, a.Tokens))
}

// Rows lists the sums by stretch and agent: first its models, and then its dearest tasks, each dearest first.
func (s *Sheet) Rows() []Row {
	sorted := make([]*Row, 0, len(s.rows))
	for _, row := range s.rows {
		sorted = append(sorted, row)
	}
	byAgent := func(a, b *Row) int {
		return cmp.Or(cmp.Compare(s.startOf(a), s.startOf(b)), strings.Compare(a.Agent, b.Agent))
	}
	slices.SortFunc(sorted, func(a, b *Row) int {
		if order := byAgent(a, b); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(min(len(a.Task), 1), min(len(b.Task), 1)), Dearer(a.Counts, b.Counts),
			strings.Compare(a.Model, b.Model), strings.Compare(a.Task, b.Task))
	})
	var rows []Row
	for i, row := range sorted {
		if i < DearestTasks || sorted[i-DearestTasks].Task == "" || byAgent(sorted[i-DearestTasks], row) != 0 {
			rows = append(rows, *row)
		}
	}
	return rows
}

// Text is the stored form of rows: a line of CSV for each, with its agent, model, task, Unix time, lengths and counts.
// A month of a large fleet is read in a fraction of the time that JSON would take.
type Text string

const firstCount = 5

// Text returns the sheet's rows as they are stored.
func (s *Sheet) Text() Text {
	var text strings.Builder
	lines := csv.NewWriter(&text)
	for _, row := range s.Rows() {
		fields := []string{row.Agent, row.Model, row.Task, strconv.FormatInt(row.At.Unix(), 10), row.Lengths.text()}
		for _, count := range row.columns() {
			fields = append(fields, strconv.FormatInt(*count, 10))
		}
		for fields[len(fields)-1] == "0" {
			fields = fields[:len(fields)-1]
		}
		_ = lines.Write(fields) // to memory, which cannot fail
	}
	lines.Flush()
	return Text(text.String())
}

// Rows reads the rows, up to any that is damaged.
func (t Text) Rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		if t == "" {
			return
		}
		lines := csv.NewReader(strings.NewReader(string(t)))
		lines.FieldsPerRecord, lines.ReuseRecord = -1, true
		for {
			fields, err := lines.Read()
			if err != nil || len(fields) < firstCount || !yield(rowOf(fields)) {
				return
			}
		}
	}
}

func rowOf(fields []string) Row {
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	}
	row := Row{Agent: fields[0], Model: fields[1], Task: fields[2], At: time.Unix(number(fields[3]), 0).UTC()}
	if fields[4] != "" {
		row.Lengths = Lengths{fields[4]}
	}
	for i, count := range row.columns() {
		if firstCount+i < len(fields) {
			*count = number(fields[firstCount+i])
		}
	}
	return row
}
