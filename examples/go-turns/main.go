// This example is an agent in Go that answers the lines of a chat as turns, and its queue's tasks in the same way.
// Say "hang" or "loop" to see it caught. docs/guides/go.md walks through it.
//
//	go run ./examples/go-turns
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := store.FromEnv(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	agent := heartbeat.NewAgent(db, "helper")
	turns, err := agent.OpenTurns(ctx)
	if err != nil {
		return err
	}
	defer turns.Close()

	go func() {
		chat := bufio.NewScanner(os.Stdin)
		for chat.Scan() {
			reply, err := answer(ctx, turns, chat.Text())
			if err != nil {
				reply = "sorry: " + err.Error()
			}
			fmt.Println(reply)
		}
		if err := chat.Err(); err != nil {
			fmt.Fprintln(os.Stderr, "the chat is over:", err)
		}
	}()
	return agent.Work(ctx, func(ctx context.Context, c *heartbeat.Claim) (string, error) {
		return answer(ctx, turns, c.Description)
	})
}

// answer is one turn: the model is asked until it no longer wants a tool.
func answer(ctx context.Context, turns *heartbeat.Turns, prompt string) (reply string, err error) {
	err = turns.Run(ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
		for {
			call := turn.Model("small")
			text, query, err := askModel(ctx, prompt)
			call.End(heartbeat.Result{Usage: fleet.Usage{Output: int64(len(text))}, Err: err})
			if err != nil || query == "" {
				reply = text
				return err
			}

			call = turn.Tool(heartbeat.Tool{Name: "search", Input: query})
			found := search(query)
			call.End(heartbeat.Result{Output: found})
			if nudge := turn.Nudge(); nudge != "" {
				prompt += "\n" + nudge
			}
		}
	})
	return reply, err
}

// askModel stands for a vendor's client. It returns a reply, or else something to search for. It heeds no nudge.
func askModel(ctx context.Context, prompt string) (reply, query string, err error) {
	delay := 200 * time.Millisecond
	switch question, _, _ := strings.Cut(prompt, "\n"); question {
	case "hang":
		delay = 24 * time.Hour
	case "loop":
		query = "the same thing"
	}
	select {
	case <-time.After(delay):
		return strings.ToUpper(prompt), query, nil
	case <-ctx.Done():
		return "", "", context.Cause(ctx)
	}
}

func search(query string) string { return "nothing found for " + query }
