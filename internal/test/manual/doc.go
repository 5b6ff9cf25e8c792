// Package manual has only tests. They hold the manual and the programs' help to what the programs do.
package manual
