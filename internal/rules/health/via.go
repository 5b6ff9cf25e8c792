package health

import "github.com/lubdub-go/lubdub/internal/rules/records"

// Absent reports whether the monitor of that name is away while another makes passes. If none did, the
// blind gap has excused everybody, and the monitor may well have come back under another name.
func (c Clock) Absent(name string) bool {
	s, known := c.Servers[name]
	return known && s.Away(c.Now, c.Policy) && c.Now.Sub(s.SeenAt) <= records.LongestAbsence && !c.Gaps.Since(s.SeenAt)
}

// through returns the clock for an instance. To one that beats through a monitor, its absence is an outage of the store.
func (c Clock) through(i *records.Instance) Clock {
	switch {
	case i.Via == "" || c.Doubt != "":
	case c.Absent(i.Via):
		c.Doubt = "it beats through the monitor on " + i.Via + ", which is away"
	case c.Now.Sub(c.Servers[i.Via].BackAt) <= c.Policy.Grace():
		c.Doubt = "it beats through the monitor on " + i.Via + ", which has just come back"
	}
	return c
}

// For returns the clock for an agent and its work. m may be nil.
func (c Clock) For(m *Member) Clock {
	if m != nil {
		for _, instance := range m.Instances {
			c = c.through(instance.Instance)
		}
	}
	return c
}
