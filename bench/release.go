package main

import (
	"fmt"
	"strconv"
	"time"
)

// released is a site as the programs of the last release use it.
type released struct{ site }

// builds has a figure for each of this tree on Neo4j and on SQLite, and the release on the same.
type builds[T any] [4]T

// inTurn measures each build, one after another.
func inTurn[T any](l *lab, measure func(site) T) (figures builds[T]) {
	for i, s := range []site{l.graph, l.file, released{l.graph}, released{l.file}} {
		figures[i] = measure(s)
	}
	return figures
}

// alternate is interleave for the builds, a store at a time: a side that followed the
// other store's would find the server's threads asleep. The peers take turns with those on Neo4j.
func alternate(warmUps, rounds int, sides builds[side], peers ...side) (took builds[time.Duration], ofPeers []time.Duration) {
	onGraph := interleave(warmUps, rounds, append([]side{sides[0], sides[2]}, peers...)...)
	onFile := interleave(min(warmUps, 2), min(rounds, 101), sides[1], sides[3])
	return builds[time.Duration]{onGraph[0], onFile[0], onGraph[1], onFile[1]}, onGraph[2:]
}

func each[T, U any](figures builds[T], change func(T) U) (changed builds[U]) {
	for i := range figures {
		changed[i] = change(figures[i])
	}
	return changed
}

// beside starts a row that has the release's figures beside this tree's.
func beside(work string, cells builds[string], target, verdict string) row {
	return row{work, cells[0], cells[1], "release " + cells[2] + "; " + cells[3], target, verdict}
}

// within judges costs by their ratio to the release's.
func within[T time.Duration | float64](most float64, costs builds[T]) string {
	onGraph, onFile := float64(costs[0])/float64(costs[2]), float64(costs[1])/float64(costs[3])
	return verdict(max(onGraph, onFile) <= most, "%.2f×, %.2f×", onGraph, onFile)
}

func noWorse(work string, took builds[time.Duration]) row {
	return beside(work, each(took, show), "within 1.1× of the release", within(1.1, took))
}

// subjects starts a subject for each build, and returns sides that give them an order.
func (l *lab) subjects(order string, n int) (sides builds[side], stop func()) {
	var running []*process
	sides = inTurn(l, func(s site) side {
		cmd := l.program(s, "subject")
		orders := must(cmd.StdinPipe())
		p := start(cmd)
		running = append(running, p)
		return func() time.Duration {
			must(fmt.Fprintln(orders, order, n))
			return time.Duration(must(strconv.ParseInt(p.line(), 10, 64)))
		}
	})
	return sides, func() {
		for _, p := range running {
			p.kill()
		}
	}
}
