package programtest

import (
	"regexp"
	"strings"
)

var listedVerb = regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z]`)

// Helps returns the help of each program and verb, by its command line, such as "lubdub task add".
func (s *Shell) Helps() map[string]string {
	s.t.Helper()
	helps := map[string]string{}
	for queue := []string{"heartbeat-writer", "failover-check", "lubdub"}; len(queue) > 0; queue = queue[1:] {
		help := s.OK(append(strings.Fields(queue[0]), "--help")...)
		helps[queue[0]] = help
		for _, verb := range listedVerb.FindAllStringSubmatch(help, -1) {
			if verb[1] != "help" && verb[1] != "completion" {
				queue = append(queue, queue[0]+" "+verb[1])
			}
		}
	}
	return helps
}

var listedFlag = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[a-z0-9-]+)`)

// Flags returns the flags that a help text lists.
func Flags(help string) (flags []string) {
	for _, match := range listedFlag.FindAllStringSubmatch(help, -1) {
		if flags = append(flags, match[2]); match[1] != "" {
			flags = append(flags, match[1])
		}
	}
	return flags
}
