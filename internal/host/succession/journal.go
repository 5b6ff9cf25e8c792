package succession

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// journalsKeptFor outlasts the longest budget.
const journalsKeptFor = 35 * 24 * time.Hour

// Journal is a file beside the locks that a process hands on to the next one of its agents. Its first line names them.
// It is locked while it is in use, so replicas have one each. It is not safe for concurrent use.
type Journal struct {
	pattern string
	header  []byte
	file    *os.File // nil until there is something to keep
	found   []byte
}

// OpenJournal takes over a journal that an ended process has left for the same store and any of the agents.
func OpenJournal(store string, agents []string) *Journal {
	names, _ := json.Marshal(agents)
	sum := sha256.Sum256([]byte(store))
	j := &Journal{pattern: fmt.Sprintf("%x-*.journal", sum[:8]), header: append(names, '\n')}
	folder, err := Folder()
	if err != nil {
		return j // Save says why
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if ours, _ := filepath.Match(j.pattern, entry.Name()); ours && j.file == nil {
			j.takeOver(path, agents)
		} else if filepath.Ext(path) == ".journal" {
			removeIfOld(path, entry)
		}
	}
	return j
}

func (j *Journal) takeOver(path string, agents []string) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	// Reading comes before the lock, which would keep the journal's real heir from it, and again after it.
	read := func() (body []byte, ours bool) {
		text, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
		header, body, _ := bytes.Cut(text, []byte("\n"))
		var names []string
		_ = json.Unmarshal(header, &names)
		return body, slices.ContainsFunc(names, func(name string) bool { return slices.Contains(agents, name) })
	}
	if _, ours := read(); !ours || lock(file) != nil {
		_ = file.Close()
		return
	}
	j.file = file
	j.found, _ = read()
}

func removeIfOld(path string, entry os.DirEntry) {
	if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < journalsKeptFor {
		return
	}
	if file, err := os.Open(path); err == nil {
		if lock(file) == nil {
			_ = os.Remove(path)
		}
		_ = file.Close()
	}
}

// Load returns what the last process saved, or nothing.
func (j *Journal) Load() []byte { return j.found }

// Save replaces the text. If the process is killed meanwhile, the end of a longer, earlier text may follow it.
func (j *Journal) Save(text []byte) error {
	if j.file == nil {
		folder, err := Folder()
		if err != nil {
			return err
		}
		if j.file, err = os.CreateTemp(folder, j.pattern); err != nil {
			return err
		}
		_ = lock(j.file) // where there are no locks, nobody can take it over either
	}
	size, err := j.file.WriteAt(slices.Concat(j.header, text), 0)
	if err != nil {
		return err
	}
	return j.file.Truncate(int64(size))
}

// Close hands the journal on.
func (j *Journal) Close() {
	if j.file != nil {
		_ = j.file.Close()
	}
}
