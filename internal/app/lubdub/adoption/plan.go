package adoption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

const (
	// A value that loses to another is kept under its name with one of these in front.
	// They do not start with lubdub_, because the values are not lubdub's to remove.
	duplicatePrefix = "merged_"
	legacyPrefix    = "merged_heartbeat_"

	// maxNodes bounds one merge. More nodes than this under one name are a log of beats.
	maxNodes = 100

	idProp = "id"
)

func heartbeats() []string { return []string{driver.InfraHeartbeat, driver.LastHeartbeat} }

// plan is what to do with the nodes of one name.
type plan struct {
	driver.Merge
	duplicates, folded int
	kept               []driver.Copy     // the copies that rename a value
	left               []string          // why some nodes stay
	survives           map[property]bool // whether each stored heartbeat becomes the agent's
	legacyBeat         time.Time         // the latest that is folded

	holds map[string]string // the print of each property that the merged node will have
}

// planMerge decides how an agent's nodes, of which there is at least one, become one.
func planMerge(name string, agents, legacy []driver.Node) plan {
	p := plan{Merge: driver.Merge{Name: name}, survives: map[property]bool{}}
	agents = slices.SortedFunc(slices.Values(agents), keptFirst)
	if why := notDuplicates(agents); why != "" {
		agents, p.left = agents[:1], append(p.left, why)
	}
	legacy, left := foldable(legacy)
	p.left = append(p.left, left...)
	p.Nodes, p.duplicates, p.folded = slices.Concat(agents, legacy), len(agents)-1, len(legacy)
	p.holds = maps.Clone(agents[0].Prints)

	// What the merged node is to have under its own name comes first, so that no renamed value takes that name.
	var losers []driver.Copy
	for _, heartbeat := range heartbeats() {
		losers = append(losers, p.keepNewest(heartbeat)...)
	}
	for i := 1; i < len(p.Nodes); i++ {
		for _, name := range slices.Sorted(maps.Keys(p.Nodes[i].Prints)) {
			c := driver.Copy{From: i, Name: name, As: name}
			_, taken := p.holds[name]
			switch isLegacy := p.isLegacy(i); {
			case isLegacy && (name == "agent" || name == driver.LastSeen), !isLegacy && slices.Contains(heartbeats(), name):
			case isLegacy || taken: // an AgentHeartbeat's id or status is not the agent's
				losers = append(losers, c)
			default:
				p.copy(c)
			}
		}
	}
	for _, c := range losers {
		p.setAside(c)
	}
	return p
}

// keptFirst puts first the node that other programs find by id, else the one that beat last.
func keptFirst(a, b driver.Node) int {
	latest := func(n driver.Node) time.Time {
		return records.Latest(timeOf(n, driver.InfraHeartbeat), timeOf(n, driver.LastHeartbeat))
	}
	return cmp.Or(cmp.Compare(b.Prints[idProp], a.Prints[idProp]), latest(b).Compare(latest(a)), cmp.Compare(a.ID, b.ID))
}

// timeOf takes an unreadable stamp as the earliest.
func timeOf(n driver.Node, name string) time.Time {
	at, _ := driver.ParseStamp(n.Props[name])
	return at
}

// notDuplicates says why nodes of one name must stay apart, or "".
func notDuplicates(agents []driver.Node) string {
	if len(agents) > maxNodes {
		return fmt.Sprintf("%d nodes have this name, and a merge takes %d at most; delete those that you do not need",
			len(agents), maxNodes)
	}
	for _, other := range agents[1:] {
		if id := other.Prints[idProp]; id != "" && id != agents[0].Prints[idProp] {
			return fmt.Sprintf("its nodes have different ids (%.64q and %.64q), and a program may look for either; "+
				"rename one node, or remove its id",
				fmt.Sprint(agents[0].Props[idProp]), fmt.Sprint(other.Props[idProp]))
		}
	}
	return ""
}

// foldable returns the AgentHeartbeat nodes that can go, and why the others cannot.
func foldable(legacy []driver.Node) (nodes []driver.Node, left []string) {
	if len(legacy) > maxNodes {
		return nil, []string{fmt.Sprintf("it has %d AgentHeartbeat nodes, and a merge takes %d at most; delete the old ones",
			len(legacy), maxNodes)}
	}
	for _, n := range legacy {
		switch at, err := driver.ParseStamp(n.Props[driver.LastSeen]); {
		case slices.Contains(n.Labels, "Agent"):
			left = append(left, "one node is both an Agent and an AgentHeartbeat; remove one of the labels")
		case err != nil:
			left = append(left, "AgentHeartbeat.last_seen: "+err.Error())
		case at.IsZero():
			left = append(left, "its AgentHeartbeat has no last_seen")
		default:
			nodes = append(nodes, n)
		}
	}
	return nodes, left
}

func (p *plan) isLegacy(node int) bool { return node > p.duplicates }

func (p *plan) copy(c driver.Copy) {
	p.Copies, p.holds[c.As] = append(p.Copies, c), p.Nodes[c.From].Prints[c.Name]
}

// keepNewest gives the merged node the newest of a heartbeat, and returns the others.
func (p *plan) keepNewest(heartbeat string) (losers []driver.Copy) {
	var found []driver.Copy
	agreed := true
	for i, n := range p.Nodes {
		c := driver.Copy{From: i, Name: heartbeat, As: heartbeat}
		switch {
		case !p.isLegacy(i):
			agreed = agreed && n.Prints[heartbeat] == p.Nodes[0].Prints[heartbeat]
		case heartbeat == driver.InfraHeartbeat:
			c.Name, p.legacyBeat = driver.LastSeen, records.Latest(p.legacyBeat, timeOf(n, driver.LastSeen))
		default:
			continue
		}
		if n.Props[c.Name] != nil {
			found = append(found, c)
		}
	}
	if len(found) == 0 {
		return nil
	}
	slices.SortStableFunc(found, func(a, b driver.Copy) int {
		return timeOf(p.Nodes[b.From], b.Name).Compare(timeOf(p.Nodes[a.From], a.Name))
	})
	switch {
	case found[0].From != 0:
		p.copy(found[0])
	case agreed: // a busy agent's beats would otherwise keep a merge from ever landing
		p.Agreed = append(p.Agreed, heartbeat)
	}
	for i, c := range found {
		p.survives[property{p.Nodes[c.From].ID, c.Name}] = i == 0
	}
	return found[1:]
}

// setAside keeps a value under the first free name, unless the merged node has it already.
func (p *plan) setAside(c driver.Copy) {
	value, base := p.Nodes[c.From].Prints[c.Name], duplicatePrefix+c.Name
	if p.isLegacy(c.From) {
		base = legacyPrefix + c.Name
	}
	if (!p.isLegacy(c.From) || c.Name == driver.LastSeen) && p.holds[c.As] == value {
		return
	}
	c.As = base
	for n := 2; p.holds[c.As] != ""; n++ {
		if p.holds[c.As] == value {
			return
		}
		c.As = fmt.Sprint(base, "_", n)
	}
	p.copy(c)
	p.kept = append(p.kept, c)
}
