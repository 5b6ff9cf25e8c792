package turns

import (
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// proxyUse notices a proxy that its command goes around. The Manager's lock guards it.
type proxyUse struct {
	since          time.Time // zero if there is no proxy
	called, warned bool
}

func (u *proxyUse) note(now time.Time, batch activity.Batch) {
	if batch.Proxy && u.since.IsZero() {
		u.since = now
	}
	u.called = u.called || slices.ContainsFunc(batch.Reports, func(r activity.Report) bool {
		return r.Event == activity.EventModel
	})
}

func (u *proxyUse) unused() bool { return !u.since.IsZero() && !u.called }

// HasProxy reports whether a proxy reports here.
func (m *Manager) HasProxy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.proxy.since.IsZero()
}

// WarnOfUnusedProxy is for a command that has ended without a fault. One that crashed may not have got to its model.
func (m *Manager) WarnOfUnusedProxy() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.warnOfUnusedProxy(0)
}

// warnOfUnusedProxy says so once, if a proxy has had no call for that long. The caller holds the lock.
func (m *Manager) warnOfUnusedProxy(after time.Duration) {
	if u := &m.proxy; u.unused() && !u.warned && m.now().Sub(u.since) >= after {
		u.warned = true
		m.log.Warn("no request for a model has come through the proxy", "next", activity.UnusedProxyHint)
	}
}
