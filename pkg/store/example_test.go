package store_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store"
)

// run is a whole agent.
func run(ctx context.Context) error {
	db, err := store.FromEnv(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	agent := heartbeat.NewAgent(db, "writer")
	return agent.Work(ctx, func(ctx context.Context, c *heartbeat.Claim) (string, error) {
		return draft(ctx, c.Description) // ctx ends on a timeout or a lost claim; long work calls c.Progress
	})
}

func draft(_ context.Context, topic string) (string, error) { return "A draft of " + topic, nil }

func ExampleFromEnv() {
	defer useThrowawayStore()()
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- run(ctx) }()

	db := example.Must(store.FromEnv(ctx))
	defer db.Close()
	queued := example.Must(delegation.Enqueue(ctx, db, delegation.Request{To: "writer", Description: "the launch post"}))
	fmt.Println(example.Must(delegation.Wait(ctx, db, queued.Task.ID)).Results)

	stop()
	example.Check(<-stopped)
	// Output: A draft of the launch post
}

// useThrowawayStore keeps the example away from any real fleet that the environment names.
func useThrowawayStore() (restore func()) {
	folder := example.Must(os.MkdirTemp("", "lubdub-example-"))
	before := map[string]string{}
	for name, value := range map[string]string{
		"LUBDUB_DB": filepath.Join(folder, "fleet.db"), "NEO4J_URI": "", "NEO4J_PASSWORD": "", "NEO4J_PASSWORD_FILE": "",
	} {
		before[name] = os.Getenv(name)
		example.Check(os.Setenv(name, value))
	}
	return func() {
		for name, value := range before {
			example.Check(os.Setenv(name, value))
		}
		example.Check(os.RemoveAll(folder))
	}
}
