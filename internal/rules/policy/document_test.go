package policy_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

func TestDocument(t *testing.T) {
	p := policy.Default()
	p.Agents = map[string]policy.Agent{
		"ops":  {},
		"main": {Standby: []string{}, Timeout: 45 * time.Second, Models: map[string][]string{"simple": {"a&b"}}},
	}
	const want = `{"agents":{"main":{"models":{"simple":["a&b"]},"standby":[],"timeout_seconds":45},"ops":{}},` +
		`"policy":{"beat_interval":"30s","breaker_failures":3,"breaker_pause":"1m","degraded_alert":3,"failback":"auto",` +
		`"failback_after":"1m30s","functional_threshold":"1m30s","infra_threshold":"2m",` +
		`"loop_abort":30,"loop_nudge":6,"loop_poll":"10s",` +
		`"loop_warn":10,"mass_failure_hold":"5m","max_attempts":3,"model_expect":"3m",` +
		`"queue_stalled":"15m","reassign_on_failover":false,"reset_frozen":"manual","retention":"720h",` +
		`"spend_warn":"$50","step_release":"2h","step_warn":"1h","stuck_dead":"15m","stuck_warn":"5m","tool_expect":"30m"}}`
	assert.Equal(t, want, string(p.Document()))
}

// fill gives every field a value of its own, so that one without a key is noticed.
func fill(record any) {
	if amount, ok := record.(*spend.Amount); ok { // it has one unit or the other
		amount.Tokens = 1000
		return
	}
	fields := reflect.ValueOf(record).Elem()
	for i := range fields.NumField() {
		switch field, name := fields.Field(i), fields.Type().Field(i).Name; field.Kind() {
		case reflect.Int, reflect.Int64:
			field.SetInt(int64(1000 + i))
		case reflect.Bool:
			field.SetBool(true)
		case reflect.String:
			field.SetString(name)
		case reflect.Struct:
			fill(field.Addr().Interface())
		case reflect.Pointer:
			field.Set(reflect.ValueOf(new(0)))
		case reflect.Slice:
			field.Set(reflect.ValueOf([]string{name}))
		}
	}
}

func TestEveryFieldIsStored(t *testing.T) {
	p, full := new(policy.Policy), policy.Agent{Models: map[string][]string{"review": {"b", "a"}}}
	fill(p)
	fill(&full)
	p.Prices = spend.Prices{"m": {Input: 1, Cached: 2, CacheWrite: 3, Output: 4}}
	p.Agents = map[string]policy.Agent{
		"full":  full,
		"unset": {},
		"empty": {Standby: []string{}, Keywords: []string{}, TurnLimits: policy.TurnLimits{LoopAbort: policy.Never}},
		"exact": {Timeout: human.MaxDuration - 1},
	}
	got, err := policy.Load(p.Document())
	require.NoError(t, err)
	assert.Equal(t, p, got)
}

func TestLoadDefaults(t *testing.T) {
	for _, document := range []string{"", "{}", `{"policy":null,"agents":null}`, string(policy.Default().Document())} {
		got, err := policy.Load([]byte(document))
		require.NoError(t, err)
		assert.Equal(t, policy.Default(), got)
	}
}

func TestLoadSkipsKeysOfNewerReleases(t *testing.T) {
	got, err := policy.Load([]byte(`{"format":2,"policy":{"jitter":[1],"max_attempts":5},
		"agents":{"a":{"colour":{},"models":{"vision":["v"],"simple":["s"]}}}}`))
	require.NoError(t, err)
	want := policy.Default()
	want.MaxAttempts = 5
	want.Agents = map[string]policy.Agent{"a": {Models: map[string][]string{"simple": {"s"}}}}
	assert.Equal(t, want, got)
}

func TestLoadRefuses(t *testing.T) {
	for document, want := range map[string]string{
		`policy: {}`:                         "not JSON",
		`[]`:                                 "not one JSON object",
		`{} {}`:                              "not one JSON object",
		`{"policy":3}`:                       "policy is not a JSON object",
		`{"agents":["a"]}`:                   "agents is not a JSON object",
		`{"policy":{"beat_interval":"0s"}}`:  `policy.beat_interval: "0s" is not above zero`,
		`{"policy":{"beat_interval":-1}}`:    `policy.beat_interval: "-1" is not above zero`,
		`{"policy":{"max_attempts":0}}`:      `policy.max_attempts: "0" is not a count`,
		`{"policy":{"failback":"later"}}`:    "write auto or manual",
		`{"agents":{"a":{"expect":"soon"}}}`: `agents.a.expect: "soon" is not a duration`,

		`{"agents":{"a":{"models":{"simple":{}}}}}`: "agents.a.models.simple: found a section",
	} {
		_, err := policy.Load([]byte(document))
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, errs.ErrInvalid)
	}
}

func TestSetTimeoutKeepsUnknownKeys(t *testing.T) {
	const before = `{"agents":{"hal":{"colour":"red"}},"policy":{"seed":12345678901234567890}}`
	set, err := policy.SetTimeout([]byte(before), "hal", 1500*time.Millisecond)
	require.NoError(t, err)
	assert.Equal(t, `{"agents":{"hal":{"colour":"red","timeout_seconds":1.5}},"policy":{"seed":12345678901234567890}}`,
		string(set))

	for _, agent := range []string{"hal", "stranger"} {
		set, err = policy.SetTimeout(set, agent, 0)
		require.NoError(t, err)
		assert.Equal(t, before, string(set))
	}
}

func TestSetTimeoutStartsFromTheDefaults(t *testing.T) {
	got, err := policy.SetTimeout(nil, "hal", time.Minute)
	require.NoError(t, err)
	want := policy.Default()
	want.Agents = map[string]policy.Agent{"hal": {Timeout: time.Minute}}
	assert.Equal(t, string(want.Document()), string(got))
}

func TestSetTimeoutRefuses(t *testing.T) {
	_, err := policy.SetTimeout(nil, "any", time.Second)
	assert.ErrorIs(t, err, errs.ErrInvalid)
	_, err = policy.SetTimeout(nil, "hal", -time.Second)
	assert.ErrorIs(t, err, errs.ErrInvalid)
	_, err = policy.SetTimeout([]byte(`{"agents":{"hal":1}}`), "hal", time.Second)
	assert.ErrorContains(t, err, "agents.hal is not a JSON object")
}
