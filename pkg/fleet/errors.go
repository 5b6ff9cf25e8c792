package fleet

import (
	"errors"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Test for these with errors.Is. The error that matches says more.
var (
	// ErrUnavailable means that the store did not answer. A write may or may
	// not have happened; an agent's writes are all safe to repeat.
	ErrUnavailable = driver.ErrUnavailable
	// ErrMisconfigured means that a person has to act before the store can be
	// used: a wrong password, a damaged file, a newer format.
	ErrMisconfigured = driver.ErrMisconfigured
	// ErrInvalid means that an argument was refused, and nothing changed.
	ErrInvalid = errs.ErrInvalid
	// ErrNotFound means that the named task or agent does not exist.
	ErrNotFound = errors.New("not found")
	// ErrWrongState means that the task, agent or role is not in a state that allows the action.
	ErrWrongState = errors.New("not possible in this state")

	// ErrNoTask means that there is nothing that the agent may claim now.
	ErrNoTask = errors.New("nothing to claim")
	// ErrClaimLost means that the task is no longer the caller's, and nothing changed.
	ErrClaimLost = errors.New("claim lost")
	// ErrCancelled means that an operator cancelled the task.
	ErrCancelled = errors.New("task cancelled")
	// ErrTimeout means that a task or run took longer than its timeout.
	ErrTimeout = errors.New("run timed out")
	// ErrShutdown means that the worker is stopping and its drain period is over.
	ErrShutdown = errors.New("worker shutting down")
	// ErrTurnAborted means that a turn has to end: it hung or looped, its claim is lost, or an operator said so.
	ErrTurnAborted = errors.New("turn aborted")
	// ErrTaskFailed means that an awaited task ended as failed.
	ErrTaskFailed = errors.New("task failed")
	// ErrRoleLost means that the agent does not hold the role, or not in the same epoch.
	ErrRoleLost = errors.New("role lost")
	// ErrNoModel means that every model of a tier is cooling down.
	ErrNoModel = errors.New("no model available")
)

// Hint returns the next step that one of lubdub's errors suggests to a person, or "" if it has none.
func Hint(err error) string { return errs.Hint(err) }
