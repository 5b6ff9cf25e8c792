package sim_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/sim"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

func readStory(t *testing.T, path string) *sim.Story {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(text), "expect ")
	story, err := sim.ParseStory(string(text))
	require.NoError(t, err, path)
	return story
}

func requirePassed(t *testing.T, result sim.Result) {
	t.Helper()
	t.Logf("%d store calls", result.Calls)
	if len(result.Failures) > 0 {
		t.Fatal(result)
	}
}

// eachStory runs test on the stories whose names start with prefix.
func eachStory(t *testing.T, prefix string, test func(*testing.T, *sim.Story)) {
	paths, err := filepath.Glob("testdata/faults/" + prefix + "*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) { test(t, readStory(t, path)) })
	}
}

func TestFaultsInMemory(t *testing.T) {
	eachStory(t, "", func(t *testing.T, story *sim.Story) { requirePassed(t, story.Play(t, memdriver.New(), story.Pace/3)) })
}

// A story runs on the real stores too if it rests on their guards, links or indexes.
func TestFaultsOnRealStores(t *testing.T) {
	if testing.Short() {
		t.Skip("the same stories run in memory")
	}
	prefixes := []string{
		"concurrent", "orphan", "late-completion", "failover-is-visible", "outage-as-a-task-finishes", "outage-then-a-kill",
		"instance-is-closed", "turn-hangs", "verdict-delegation", "verdict-pin", "verdict-direct-run",
	}
	if storetest.Everywhere() {
		prefixes = []string{""}
	}
	for _, prefix := range prefixes {
		eachStory(t, prefix, func(t *testing.T, story *sim.Story) {
			storetest.Each(t, func(t *testing.T, s storetest.Store) {
				requirePassed(t, story.Play(t, sim.OnFakeTime(t, storeio.Backend(s.Open(t))), story.Pace))
			})
		})
	}
}

// Each key has a story that passes with the key, and fails without it.
func TestEveryKeyHasAnEffect(t *testing.T) {
	notes := map[string]bool{"role": true, "dependencies": true, "produces": true, "unlocks": true}
	for section, settings := range map[string][]policy.Setting{"policy": policy.Default().Settings(),
		"agent": new(policy.Agent).Settings()} {
		for _, setting := range settings {
			t.Run(section+"."+setting.Key, func(t *testing.T) {
				if notes[setting.Key] {
					assertKeptAndShown(t, setting.Key)
					return
				}
				story := readStory(t, "testdata/keys/"+section+"."+setting.Key+".txt")
				requirePassed(t, story.Play(t, memdriver.New(), story.Pace))
				require.True(t, story.Forget(setting.Key, section == "agent"), "the story does not set the key")
				assert.NotEmpty(t, story.Play(t, memdriver.New(), story.Pace).Failures, "the story passes without the key")
			})
		}
	}
}

// An orchestrator's notes have no other effect.
func assertKeptAndShown(t *testing.T, key string) {
	operator := failover.NewOperator(storeio.Wrap(memdriver.New()))
	_, err := operator.Apply(t.Context(), []byte("agents: {main: {"+key+": the-note}}"))
	require.NoError(t, err)
	shown, err := operator.Policy(t.Context())
	require.NoError(t, err)
	assert.Regexp(t, `"`+key+`":[\s\[]*"the-note"`, string(shown))
}

func TestAStoryFailsOnWhatItCannotDoOrDoesNotFind(t *testing.T) {
	for _, line := range []string{
		"expect agent main dead", "expect no agents", "expect 2 agents", "expect agent saying stale", "expect unicorns",
		"tickle w", "kill nobody", "store sideways", "task t1 quickly", "kill w now",
	} {
		story, err := sim.ParseStory("worker w main\nat 1s " + line)
		require.NoError(t, err)
		assert.Len(t, story.Play(t, memdriver.New(), story.Pace).Failures, 1, line)
	}
	_, err := sim.ParseStory("at 5s store down\nat 4s store up")
	assert.EqualError(t, err, "line 2: 4s is in the past")
}
