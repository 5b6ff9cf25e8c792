package fleetfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// advice says what to do about an unknown key.
func advice(key string, known []string) string {
	agent := new(policy.Agent).Settings()
	switch {
	case strings.IndexAny(key, "0123456789") == 0:
		return "between braces a comma ends a value, so put a number that has one in quotes"
	case key == policy.PolicyKey || key == policy.AgentsKey:
		return "it belongs at the top level, without indentation"
	case slices.Contains(keysOf(policy.Default().Settings()), key):
		return "it belongs under `policy:`"
	case slices.Contains(keysOf(agent), key):
		return "it belongs under an agent's name in `agents:`"
	}
	if nearest := nearestKey(key, known); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "use one of: " + strings.Join(known, ", ")
}

// nearestKey finds the key that this one misspells, or the only one that it begins.
func nearestKey(key string, known []string) string {
	const longestTypo, shortestPrefix = 64, 4
	if len(key) > longestTypo {
		return ""
	}
	nearest, least := "", max(2, len(key)/3)+1
	var completions []string
	for _, candidate := range known {
		if distance := editDistance(key, candidate); distance < least {
			nearest, least = candidate, distance
		}
		if len(key) >= shortestPrefix && strings.HasPrefix(candidate, key) {
			completions = append(completions, candidate)
		}
	}
	if len(completions) == 1 {
		return completions[0]
	}
	return nearest
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
