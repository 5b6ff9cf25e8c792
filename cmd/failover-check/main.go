// Command failover-check reports once on a fleet's health, and writes nothing.
package main

import (
	"os"

	"github.com/lubdub-go/lubdub/internal/app/check"
)

func main() {
	os.Exit(check.Main(os.Args[1:], os.Stdout, os.Stderr))
}
