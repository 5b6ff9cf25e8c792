// Command lubdub monitors and operates a fleet, and lets scripts act as agents.
package main

import (
	"os"

	"github.com/lubdub-go/lubdub/internal/lubdubcmd"
)

func main() { os.Exit(lubdubcmd.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
