package neo4jstore

import (
	"context"
	"sync"
	"time"
)

// login keeps a refused password from doing harm. Three failures in a row lock the user for every program,
// and each further one locks it again. Connections that are open keep working when the password changes.
//
// So after a refusal it looks for a new password. With none, it lets one call through at a time, which needs no
// second connection. If that is refused too, it lets none through for a pause.
type login struct {
	reload func() (string, error) // nil if the password cannot change
	alone  chan struct{}

	mu                      sync.Mutex
	password                string
	worked                  bool
	refusal                 error
	pauses                  int
	pausedUntil, aloneUntil time.Time
}

var loginPauses = []time.Duration{10 * time.Second, time.Minute, 5 * time.Minute}

// oneAtATime is how long after a refusal, or its pause, calls take turns.
const oneAtATime = 5 * time.Minute

func newLogin(password string, reload func() (string, error)) *login {
	return &login{password: password, reload: reload, alone: make(chan struct{}, 1)}
}

func (l *login) current() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.password
}

// do runs send, again after a refusal if there is a better way.
func (l *login) do(ctx context.Context, send func() error) error {
	for {
		again, err := l.try(ctx, send)
		if !again {
			return err
		}
	}
}

func (l *login) try(ctx context.Context, send func() error) (again bool, err error) {
	l.mu.Lock()
	alone := time.Now().Before(l.aloneUntil)
	l.mu.Unlock()
	if alone {
		select {
		case l.alone <- struct{}{}:
			defer func() { <-l.alone }()
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	password, err := l.admit()
	if err != nil {
		return false, err
	}
	err = send()
	return l.note(err, password, alone), err
}

func (l *login) admit() (password string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.pausedUntil) && !l.renew() {
		return "", l.refusal
	}
	return l.password, nil
}

func (l *login) note(err error, password string, alone bool) (again bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	switch {
	case !refusedLogin(err):
		l.worked = l.worked || err == nil
		return false
	case password != l.password || l.renew():
		return true
	case l.worked && !alone:
		l.pauses, l.aloneUntil = 0, now.Add(oneAtATime)
		return true
	}
	l.refusal, l.pausedUntil = err, now.Add(loginPauses[min(l.pauses, len(loginPauses)-1)])
	l.pauses, l.aloneUntil = l.pauses+1, l.pausedUntil.Add(oneAtATime)
	return false
}

// renew reports whether there is a new password, which gets a fresh start.
func (l *login) renew() bool {
	if l.reload == nil {
		return false
	}
	password, err := l.reload()
	if err != nil || password == l.password {
		return false
	}
	l.password, l.pauses, l.pausedUntil, l.aloneUntil = password, 0, time.Time{}, time.Time{}
	return true
}
