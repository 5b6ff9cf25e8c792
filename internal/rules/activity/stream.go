package activity

import (
	"slices"
	"time"
)

// A stream is cut into pieces by its content, so that it does not matter how its parts arrive.
const (
	shortestPiece = 64  // bytes, so that the few words of a table's cells make many different pieces
	longestPiece  = 256 // for text with no line or sentence in it
	// A stream loops once it has brought nothing new for this many bytes and rounds. To write a file twice is one round.
	loopingBytes, loopingRounds = 2000, 3
)

// stream finds the text of one model call repeating itself. Each piece is judged as a tool call is.
type stream struct {
	piece  uint64 // the hash of the piece so far
	length int
	recent []uint64
	loop   run
	bytes  int // in the loop
}

func (s *stream) write(text string, at time.Time) {
	for _, c := range []byte(text) {
		s.piece, s.length = hashOn(s.piece, c), s.length+1
		if s.length < longestPiece && (s.length < shortestPiece || c != '\n' && c != '.' && c != '!' && c != '?') {
			continue
		}
		if slices.Contains(s.recent, s.piece) {
			s.loop.extend(at, at)
			s.loop.add(s.piece, 0)
			s.bytes += s.length
		} else {
			s.recent, s.loop, s.bytes = appendLatest(s.recent, maxRecent, s.piece), run{}, 0
		}
		s.piece, s.length = 0, 0
	}
}

// hashOn adds a byte to a hash, as FNV does, so that no text has to be kept until it is whole.
func hashOn(hash uint64, c byte) uint64 { return (hash ^ uint64(c)) * 1099511628211 }

func (s *stream) loops() bool { return s.bytes >= loopingBytes && s.loop.repeats >= loopingRounds }
