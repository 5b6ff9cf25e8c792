package sim

import (
	"crypto/rand"
	"sync"
	"time"
)

// dice is randomness that depends on the seed, the time and who asks, but not
// on the order in which goroutines that woke together happen to run. One seeded
// stream, as testing/cryptotest gives, would hand them each other's numbers.
type dice struct {
	seed uint64

	mu    sync.Mutex
	at    time.Time
	reads map[int]uint64 // at that time, by length: ids and jitter differ in it
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (d *dice) roll(who string, salt int) uint64 {
	x := mix(mix(mix(d.seed)^uint64(time.Now().UnixNano())) ^ uint64(salt))
	for i := range len(who) {
		x = mix(x ^ uint64(who[i]))
	}
	return x
}

// upTo returns a duration above zero and at most limit.
func (d *dice) upTo(limit time.Duration, who string, salt int) time.Duration {
	return 1 + time.Duration(d.roll(who, salt)%uint64(limit))
}

func (d *dice) Read(into []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); !now.Equal(d.at) {
		d.at = now
		clear(d.reads)
	}
	d.reads[len(into)]++
	x := d.roll("", len(into)) ^ mix(d.reads[len(into)])
	for i := range into {
		x = mix(x)
		into[i] = byte(x)
	}
	return len(into), nil
}

// loadDice makes the product's ids and jitter follow a seed, until restore is called.
func loadDice(seed uint64) (d *dice, restore func()) {
	d, original := &dice{seed: seed, reads: map[int]uint64{}}, rand.Reader
	rand.Reader = d
	return d, func() { rand.Reader = original }
}
