package sidecar_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func TestTheRosterFollowsAGatewayThatStartsWithABadFile(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	awaitFleet := func(want string) {
		programtest.Until(t, "the fleet to be "+want, func() bool {
			var got []string
			for _, agent := range check(sh).Agents {
				got = append(got, agent.Name+":"+string(agent.State))
			}
			return fmt.Sprint(got) == want
		})
	}
	config := sh.Write("openclaw.json", "{agents: ")
	assert.Equal(t, 2, sh.Run(sidecar, "--once", "--openclaw-config", config).Status)

	p := sh.Start(sidecar, "--openclaw-config", config, "--", "sh", "-c", "echo serving; exec sleep 600")
	p.Await("serving")
	p.Await("the OpenClaw configuration cannot be read")
	awaitFleet("[main:healthy]")

	sh.Write("openclaw.json", "{agents: {entries: {scout: {}, writer: {}}}}")
	awaitFleet("[scout:healthy writer:healthy]")
}
