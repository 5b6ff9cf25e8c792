// Command lubdub monitors and operates a fleet, and lets scripts act as agents.
package main

import (
	"os"

	"github.com/lubdub-go/lubdub/internal/app/lubdub"
)

func main() { os.Exit(lubdub.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
