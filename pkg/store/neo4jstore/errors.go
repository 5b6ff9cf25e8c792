package neo4jstore

import (
	"context"
	"errors"
	"strings"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

func serverCode(err error) string {
	if failure, ok := errors.AsType[*neo4j.Neo4jError](err); ok {
		return failure.Code
	}
	return ""
}

const (
	notALeader  = "Neo.ClientError.Cluster.NotALeader"
	rateLimited = "Neo.ClientError.Security.AuthenticationRateLimit"
	noThreads   = "Neo.TransientError.Request.NoThreadsAvailable"
	deadlocked  = "Neo.TransientError.Transaction.DeadlockDetected"
	forbidden   = "Neo.ClientError.Security.Forbidden"
	// unplanned is what a statement gets, among others, if an index that it names appears while it is planned.
	unplanned = "Neo.DatabaseError.Statement.ExecutionFailed"

	authorizationExpired = "Neo.ClientError.Security.AuthorizationExpired"
)

// lostRace reports a failure that wrote nothing, and that another transaction caused.
func lostRace(code string) bool {
	switch code {
	case "Neo.TransientError.Transaction.Outdated",
		"Neo.TransientError.Transaction.ConstraintsChanged",
		"Neo.ClientError.Statement.EntityNotFound",          // deleted under us
		"Neo.ClientError.Schema.ConstraintValidationFailed": // created under us
		return true
	}
	return false
}

// passing reports a failure that wrote nothing, and that a server gives while it starts or changes its role.
func passing(code string) bool {
	switch code {
	case "Neo.ClientError.General.ForbiddenOnReadOnlyDatabase",
		authorizationExpired,
		"Neo.TransientError.General.DatabaseUnavailable",
		"Neo.TransientError.Database.DatabaseUnavailable",
		"Neo.TransientError.Transaction.LeaseExpired":
		return true
	}
	return false
}

// timedOut reports that the server ended a transaction at its deadline, just before the client would have.
func timedOut(code string) bool {
	return strings.Contains(code, ".TransactionTimedOut") || strings.HasSuffix(code, ".LockClientStopped")
}

// neverSent reports that the driver found no server to send a statement to. Its errors have no types for that.
func neverSent(err error) bool {
	return strings.Contains(err.Error(), "dial tcp") || strings.Contains(err.Error(), "Unable to retrieve routing table")
}

func refusedLogin(err error) bool {
	code := serverCode(err)
	return code == "Neo.ClientError.Security.Unauthorized" || code == "Neo.ClientError.Security.CredentialsExpired"
}

// explain turns a driver's error into one that names the store, the cause and the next step.
func (s *store) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	code, cause := serverCode(err), causeOf(err)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return errs.New(driver.ErrUnavailable, "stopped waiting for %s: %w", s, ctx.Err())
	case ctx.Err() != nil:
		// The driver's errors do not unwrap to the context's.
		return errs.New(driver.ErrUnavailable, "%s did not answer in time: %w", s, ctx.Err()).
			WithHint("Check the server and the network, or run `lubdub doctor`.")
	case errors.Is(err, errClosed):
		return errs.New(driver.ErrUnavailable, "cannot use %s: %w", s, err)
	case strings.Contains(code, ".TransactionTimedOut"): // the server was first to see the deadline
		return errs.New(driver.ErrUnavailable, "%s did not finish in time: %w", s, context.DeadlineExceeded).
			WithHint("Look for a long transaction, with SHOW TRANSACTIONS, or run `lubdub doctor`.")
	case refusedLogin(err):
		return errs.New(driver.ErrMisconfigured, "%s refused the login: %s", s, cause).
			WithHint("Check NEO4J_USER and NEO4J_PASSWORD.")
	case code == rateLimited:
		return errs.New(driver.ErrUnavailable, "%s has locked the user for a few seconds, after failed logins", s).
			WithHint("Look for a program that still has an old password; the server's security log names its address.")
	case code == notALeader && !s.routes:
		return errs.New(driver.ErrMisconfigured, "cannot write to %s: it is not its cluster's leader", s).
			WithHint("Use neo4j:// in NEO4J_URI, which finds the leader; bolt:// does not.")
	case strings.Contains(code, "OnReadOnly"):
		return errs.New(driver.ErrUnavailable, "cannot write to %s: the database is read-only", s).
			WithHint("See the server's log and its free disk space. On a cluster, use neo4j:// in NEO4J_URI.")
	case code == forbidden:
		return errs.New(driver.ErrMisconfigured, "%s refused the statement: %s", s, cause).
			WithHint("Let the user write. If it may not create indexes and names, run `lubdub migrate` as one who may.")
	case code == "Neo.ClientError.Database.DatabaseNotFound":
		return errs.New(driver.ErrMisconfigured, "cannot use %s: there is no such database", s).
			WithHint("Check NEO4J_DATABASE, or unset it.")
	case code == "Neo.ClientError.Statement.SyntaxError":
		return errs.New(driver.ErrMisconfigured, "%s refused the statement: %s", s, cause).
			WithHint("lubdub needs Neo4j 5.26 or later; run `lubdub doctor`.")
	case code == "Neo.ClientError.Schema.ConstraintValidationFailed":
		return errs.New(driver.ErrMisconfigured, "a constraint in %s refused the write: %s", s, cause).
			WithHint("Run `lubdub doctor`.")
	case code != "":
		return errs.New(driver.ErrUnavailable, "%s failed: %s (%s)", s, cause, code).
			WithHint("See the server's log, or run `lubdub doctor`.")
	case strings.Contains(err.Error(), "x509:"):
		return errs.New(driver.ErrMisconfigured, "cannot trust the certificate of %s: %s", s, cause).
			WithHint("For a private authority, set NEO4J_CA_FILE.")
	case strings.Contains(err.Error(), "notification filtering"), strings.Contains(err.Error(), "requested Bolt versions"):
		return errs.New(driver.ErrMisconfigured, "cannot use %s: the server is older than Neo4j 5.7", s).
			WithHint("Upgrade it: lubdub needs Neo4j 5.26 or later.")
	default:
		return errs.New(driver.ErrUnavailable, "cannot reach %s: %s", s, cause).
			WithHint("Check NEO4J_URI, or run `lubdub doctor`.")
	}
}

func causeOf(err error) string {
	text := strings.TrimPrefix(err.Error(), "ConnectivityError: ")
	if failure, ok := errors.AsType[*neo4j.Neo4jError](err); ok {
		text = failure.Msg
	}
	for _, short := range []string{"connection refused", "connection reset by peer", "no such host"} {
		if strings.Contains(text, short) {
			return short
		}
	}
	if strings.HasSuffix(text, "EOF") {
		return "the connection was closed"
	}
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSuffix(line, ".")
}
