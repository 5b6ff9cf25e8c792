package records

import (
	"maps"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// Server is a monitor that other programs can work through, by its URL.
type Server struct {
	SeenAt time.Time `json:"seen_at"`
	BackAt time.Time `json:"back_at,omitzero"` // the end of its last absence
}

// LongestAbsence is how long a server that is away excuses its instances. By then they have been of no use for too long.
const LongestAbsence = 15 * time.Minute

// Away reports whether the server may have missed a beat. It says that it is there three times in each.
func (s Server) Away(now time.Time, p *policy.Policy) bool { return now.Sub(s.SeenAt) > p.BeatInterval }

// NoteServer records that a server is there, and forgets those that have been away for too long.
func (tx *Tx) NoteServer(w *Watch, name string) {
	server, known := w.Servers[name]
	if known && server.Away(tx.Now, tx.Policy) {
		server.BackAt = tx.Now
	}
	server.SeenAt = tx.Now
	w.Servers = with(w.Servers, name, server)
	maps.DeleteFunc(w.Servers, func(_ string, s Server) bool { return tx.Now.Sub(s.SeenAt) > LongestAbsence })
	tx.Save(w)
}

// NoteVia records which server an instance beats through.
func (tx *Tx) NoteVia(instance, server string) {
	i := &Instance{ID: instance}
	tx.set(i, &i.Via, server)
}
