package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// program prepares one of the programs in the scratch folder, for a site.
func (l *lab) program(s site, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(l.path(name), args...)
	cmd.Env = append(s.env(), "LUBDUB_LOCK_DIR="+filepath.Join(l.folder, "locks"))
	return cmd
}

func (l *lab) path(name string) string { return filepath.Join(l.folder, name) }

// python prepares the baseline.
func (l *lab) python(verb string) *exec.Cmd {
	cmd := exec.Command(must(exec.LookPath("python3")), filepath.Join(l.folder, "plain.py"), verb)
	cmd.Env, cmd.Stderr = l.graph.env(), os.Stderr
	return cmd
}

// process is a running program.
type process struct {
	*exec.Cmd
	lines chan string // of its standard output, while there is room
}

func start(cmd *exec.Cmd) *process {
	p := &process{cmd, make(chan string, 100)}
	output := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(cmd.Start())
	go func() {
		defer close(p.lines)
		for output.Scan() {
			select {
			case p.lines <- output.Text():
			default:
			}
		}
	}()
	return p
}

// line waits for the next line of output.
func (p *process) line() string {
	const patience = 5 * time.Minute
	select {
	case line, ok := <-p.lines:
		if !ok {
			check(fmt.Errorf("%s ended early", p))
		}
		return line
	case <-time.After(patience):
		panic(fmt.Sprintf("%s printed nothing for %s", p, patience))
	}
}

// forward signals each further line, until the process ends.
func (p *process) forward(to chan<- struct{}) {
	for range p.lines {
		to <- struct{}{}
	}
}

func awaitOne(signals <-chan struct{}) {
	select {
	case <-signals:
	case <-time.After(time.Minute):
		panic("no handler has started for a minute")
	}
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may have ended
	_ = p.Wait()
}

// memory returns VmRSS (resident now) or VmHWM (resident at most), in bytes.
func (p *process) memory(field string) int64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid)))), field+":")
	return must(strconv.ParseInt(strings.Fields(rest)[0], 10, 64)) << 10
}

// cpu returns how long its threads have run. The ticks of /proc/PID/stat are too coarse for an idle process.
func (p *process) cpu() (total time.Duration) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))) {
		total += time.Duration(must(strconv.ParseInt(strings.Fields(string(must(os.ReadFile(path))))[0], 10, 64)))
	}
	return total
}
