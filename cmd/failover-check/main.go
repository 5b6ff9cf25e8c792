// Command failover-check reports once on a fleet's health, and writes nothing.
package main

import (
	"os"

	"github.com/lubdub-go/lubdub/internal/app/check"
	"github.com/lubdub-go/lubdub/internal/app/cli"
)

func main() {
	cli.SetGCPercent(400) // nearly all that a check allocates is in use until it ends
	os.Exit(check.Main(os.Args[1:], os.Stdout, os.Stderr))
}
