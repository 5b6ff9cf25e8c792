package stream

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"
)

// codexSession follows the files in which Codex records a thread and its sub-agents.
type codexSession struct {
	thread, folder string
	// read gets each record, with the path of its file.
	read func(path string, line []byte)

	searched bool
	files    map[string]*codexFile // nil for those of other threads
}

type codexFile struct {
	lines  lines
	offset int64
}

func newCodexSession(read func(path string, line []byte)) *codexSession {
	home, _ := os.UserHomeDir() // without one there are no files
	return &codexSession{
		folder: filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex")), "sessions"),
		read:   read, files: map[string]*codexFile{},
	}
}

// follow goes on to the thread of the command's next run, or to none.
func (s *codexSession) follow(thread string) {
	s.catchUp()
	s.thread, s.searched = thread, false
	maps.DeleteFunc(s.files, func(_ string, file *codexFile) bool { return file == nil })
}

func (s *codexSession) catchUp() {
	if s.thread == "" {
		return
	}
	s.findFiles()
	for path, file := range s.files {
		if file == nil {
			continue
		}
		if f, err := os.Open(path); err == nil {
			n, _ := io.Copy(&file.lines, io.NewSectionReader(f, file.offset, 1<<62)) // the rest is read next time
			file.offset += n
			_ = f.Close()
		}
	}
}

// findFiles looks in the folders of the last hour, and once in all of them, for a thread that was resumed.
func (s *codexSession) findFiles() {
	now := time.Now()
	patterns := []string{now.Format("2006/01/02/*.jsonl"), now.Add(-time.Hour).Format("2006/01/02/*.jsonl")}
	if !s.searched {
		s.searched, patterns = true, append(patterns, "*/*/*/*"+s.thread+".jsonl")
	}
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(s.folder), pattern) // a bad one finds nothing
		for _, name := range names {
			path := filepath.Join(s.folder, name)
			if _, known := s.files[path]; !known {
				s.consider(path)
			}
		}
	}
}

// consider follows a file whose first line names the thread, as its own or as that of its session.
func (s *codexSession) consider(path string) {
	const enough = 512
	f, err := os.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	head, _ := io.ReadAll(io.LimitReader(f, enough))
	switch {
	case bytes.Contains(head, []byte(`"`+s.thread+`"`)):
		s.files[path] = &codexFile{lines: lines{each: func(line []byte) { s.read(path, line) }}}
	case len(head) == enough:
		s.files[path] = nil
	}
}
