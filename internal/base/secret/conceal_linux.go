package secret

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Conceal keeps this process's children from reading lubdub's secrets through its entry in /proc.
// It blanks them in the kernel's view of the environment, of which Go has its own copy,
// and closes the process's memory to all but root. Call it once.
func Conceal() error {
	if slices.Equal(os.Environ(), Withhold(os.Environ(), nil)) {
		return nil
	}
	blanking := blankEnviron() // first, since a closed process cannot open its own memory
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("prctl: %w", err)
	}
	return blanking
}

func blankEnviron() error {
	environ, err := os.ReadFile("/proc/self/environ")
	if err != nil {
		return err
	}
	for variable := range bytes.SplitSeq(environ, []byte{0}) {
		if name, _, _ := bytes.Cut(variable, []byte("=")); slices.Contains(Own(), string(name)) {
			clear(variable)
		}
	}
	start, err := environAddress()
	if err != nil {
		return err
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	_, err = memory.WriteAt(environ, start)
	return err
}

// environAddress reads env_start, field 50 of the file that proc_pid_stat(5) describes.
func environAddress() (int64, error) {
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return 0, err
	}
	const afterName = 50 - 3
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= afterName {
		return 0, fmt.Errorf("/proc/self/stat has only %d fields", len(fields))
	}
	return strconv.ParseInt(fields[afterName], 10, 64)
}
