// Command worker is the agent whose recovery and idling are measured. It prints its pid, and then a
// line for each task that it starts. It finishes a task that says "quick" at once, and no other.
//
//	worker AGENT [eager]
//
// An eager one polls without a pause, to warm a server up.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store"
)

func main() {
	ctx := context.Background()
	db, err := store.FromEnv(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(os.Getpid())
	var options []heartbeat.WorkOption
	if len(os.Args) > 2 {
		options = append(options, heartbeat.WithPollInterval(time.Microsecond))
	}
	if err := heartbeat.NewAgent(db, os.Args[1]).Work(ctx, handle, options...); err != nil {
		log.Fatal(err)
	}
}

func handle(ctx context.Context, claim *heartbeat.Claim) (string, error) {
	fmt.Println("handling")
	if claim.Description != "quick" {
		<-ctx.Done()
	}
	return "", ctx.Err()
}
