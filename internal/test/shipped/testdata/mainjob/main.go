// Mainjob beats, adds, claims, completes and checks, through the library alone.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store"
)

func main() {
	ctx := context.Background()
	db := must(store.FromEnv(ctx))
	defer db.Close()

	check(must(heartbeat.NewWriter(db, []string{"writer"})).Beat(ctx))
	queued := must(delegation.Enqueue(ctx, db, delegation.Request{Description: "work", To: "writer"}))
	claim := must(heartbeat.NewAgent(db, "writer").Claim(ctx))
	check(claim.Complete(ctx, "done: "+claim.Description))
	fmt.Println(must(delegation.Wait(ctx, db, queued.Task.ID)).Results)
	fmt.Println(must(failover.Check(ctx, db, failover.CheckOptions{})).Status)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
