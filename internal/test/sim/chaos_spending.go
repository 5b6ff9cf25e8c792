package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

const spendingFleet = `
policy: {budget: {turn: 8k tokens, %s: %dk tokens}}
agents:
  home: {budget: {hour: %dk tokens}}
  work: {budget: {day: %dk tokens}}
`

// Spending plays a storm of faults on the replicas of two runaways, across the end of an hour. It checks
// promise 11 throughout, and at the end that each call was stored once.
func Spending(t *testing.T, seed uint64) Result {
	t.Helper()
	c := &chaos{Rand: rand.New(rand.NewPCG(seed, 1))}
	file := fmt.Sprintf(spendingFleet, pick(c, "hour", "month"), 60+c.IntN(400), 10+c.IntN(100), 10+c.IntN(200))
	return simulate(t, setting{
		seed: seed, store: memdriver.New(), fleetFile: file,
		pace: 20 * time.Second, latency: pick(c, time.Millisecond, 100*time.Millisecond, time.Second),
	}, func(w *world) {
		c.world = w
		time.Sleep(time.Hour - c.between(time.Minute, stormLength))
		stormEnds := time.Now().Add(stormLength)
		c.programs = []program{{name: "monitor", kind: monitor}}
		for i := range 1 + c.IntN(3) {
			c.programs = append(c.programs, program{
				name: fmt.Sprint("gateway", i), kind: gateway, agents: pick(c, chatAgents, chatAgents[:1], chatAgents[1:]),
				respawn: c.between(time.Second, 20*time.Second), sameHost: true, spendsUntil: stormEnds,
			})
		}
		for _, prog := range c.programs {
			c.start(prog)
			time.Sleep(c.between(0, 5*time.Second))
		}
		for time.Now().Before(stormEnds) {
			time.Sleep(c.between(time.Second, time.Minute))
			c.hitSpender()
		}
		time.Sleep(max(time.Until(c.outageEnds), 0) + 4*time.Minute) // by when every fault has ended
		c.auditSpending()
	})
}

func (c *chaos) hitSpender() {
	if c.oneIn(3) {
		c.takeStoreAway(0, c.between(time.Second, 100*time.Second))
	} else if gateways := c.live(false); len(gateways) > 0 {
		fault := pick(c, crash, kill, freeze, cut, loseReplies, delayWrites)
		c.afflict(pick(c, gateways...), fault, c.between(time.Second, 100*time.Second))
	}
}

// auditSpending requires that the store has each call once. One in a journal that nobody holds may be missing.
func (c *chaos) auditSpending() {
	stored, err := failover.NewOperator(c.db).Spending(c.ctx, 24*time.Hour)
	c.must(err)
	c.locked(func() {
		all := int64(len(c.modelCalls)) * tokensPerCall
		held := slices.DeleteFunc(slices.Clone(c.modelCalls), func(call *modelCall) bool { return call.journal.holder == nil })
		if stored.Tokens > all || stored.Tokens < int64(len(held))*tokensPerCall {
			c.broke(11, "%d tokens were reported, and %d are stored", all, stored.Tokens)
		}
	})
}
