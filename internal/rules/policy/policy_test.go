package policy_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

func TestAgentFillsInDefaults(t *testing.T) {
	p := policy.Default()
	main := p.Agent("main")
	assert.Equal(t, []string{"ops"}, main.Standby)
	assert.Equal(t, 120*time.Second, main.InfraThreshold)
	assert.Equal(t, 90*time.Second, main.FunctionalThreshold)
	assert.Contains(t, p.Agent("writer").Keywords, "draft")
	assert.Nil(t, p.Agent("stranger").Standby)
}

func TestAgentKeepsWhatTheFileSays(t *testing.T) {
	p := policy.Default()
	p.Agents = map[string]policy.Agent{
		"main":   {Standby: []string{}, InfraThreshold: time.Minute},
		"writer": {Keywords: []string{}},
	}
	require.Empty(t, p.Agent("main").Standby)
	assert.Equal(t, time.Minute, p.Agent("main").InfraThreshold)
	assert.Empty(t, p.Agent("writer").Keywords)
}

func TestGrace(t *testing.T) {
	assert.Equal(t, 150*time.Second, policy.Default().Grace())
}

func TestAllModels(t *testing.T) {
	agent := policy.Agent{Models: map[string][]string{"simple": {"b"}, "complex": {"c", "b", "a"}}}
	assert.Equal(t, []string{"a", "b", "c"}, agent.AllModels())
	assert.Equal(t, []string{"c", "b", "a"}, agent.Models["complex"])
	assert.Nil(t, policy.Agent{}.AllModels())
}
