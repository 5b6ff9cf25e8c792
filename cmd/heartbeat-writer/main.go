// Command heartbeat-writer proves that agents' processes are alive.
package main

import (
	"os"

	"github.com/lubdub-go/lubdub/internal/app/sidecar"
)

func main() { os.Exit(sidecar.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
