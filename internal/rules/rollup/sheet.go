package rollup

import (
	"cmp"
	"encoding/csv"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What a sheet keeps of each agent in each stretch.
const (
	maxTasks    = 3
	maxModels   = 64
	otherModels = "(other)" // stands for those beyond maxModels
)

// Sheet adds up rows. The zero value has one stretch for all time.
type Sheet struct {
	// Stretch is the time within which rows are added together.
	Stretch time.Duration

	groups map[groupKey]*group
}

type groupKey struct {
	start int64
	agent string
}

// group has the rows of one agent in one stretch.
type group struct {
	models []Row
	tasks  []Row // dearest first
}

// Add adds a row to the one of its agent, model and stretch.
func (s *Sheet) Add(row Row) {
	key := groupKey{agent: row.Agent}
	if s.Stretch > 0 {
		key.start = row.At.Truncate(s.Stretch).Unix()
	}
	g := s.groups[key]
	if g == nil {
		if s.groups == nil {
			s.groups = map[groupKey]*group{}
		}
		g = &group{}
		s.groups[key] = g
	}
	if row.Task == "" {
		g.add(&row)
	} else {
		g.rank(&row)
	}
}

func (g *group) add(row *Row) {
	find := func() int { return slices.IndexFunc(g.models, func(sum Row) bool { return sum.Model == row.Model }) }
	i := find()
	if i < 0 && row.Model != "" && len(g.models) >= maxModels {
		row.Model = otherModels
		i = find()
	}
	if i < 0 {
		i, g.models = len(g.models), append(g.models, Row{Agent: row.Agent, Model: row.Model})
	}
	sum := &g.models[i]
	if row.At.After(sum.At) {
		sum.At = row.At
	}
	sum.Add(row.Counts)
	sum.Lengths = append(sum.Lengths, row.Lengths...)
}

// rank keeps a task's latest row, while it is among the dearest.
func (g *group) rank(row *Row) {
	switch i := slices.IndexFunc(g.tasks, func(kept Row) bool { return kept.Task == row.Task }); {
	case i >= 0 && !row.At.Before(g.tasks[i].At):
		g.tasks[i] = *row
	case i >= 0:
		return
	case len(g.tasks) < maxTasks:
		g.tasks = append(g.tasks, *row)
	case Dearer(row.Counts, g.tasks[maxTasks-1].Counts) < 0:
		g.tasks[maxTasks-1] = *row
	default:
		return
	}
	slices.SortFunc(g.tasks, dearestFirst)
}

// Dearer orders counts by their cost, dearest first. Unpriced tokens are never taken for free.
func Dearer(a, b Counts) int {
	return cmp.Or(cmp.Compare(b.Charged(), a.Charged()), cmp.Compare(b.Tokens, a.Tokens))
}

func dearestFirst(a, b Row) int {
	return cmp.Or(Dearer(a.Counts, b.Counts), strings.Compare(a.Model, b.Model), strings.Compare(a.Task, b.Task))
}

// Rows lists the sums by stretch and agent: first its models, and then its dearest tasks, each dearest first.
func (s *Sheet) Rows() (rows []Row) {
	for _, key := range slices.SortedFunc(maps.Keys(s.groups), func(a, b groupKey) int {
		return cmp.Or(cmp.Compare(a.start, b.start), strings.Compare(a.agent, b.agent))
	}) {
		g := s.groups[key]
		slices.SortFunc(g.models, dearestFirst)
		rows = append(append(rows, g.models...), g.tasks...)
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
