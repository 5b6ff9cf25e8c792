package neo4jstore

import (
	"context"
	"errors"
	"strings"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/errs"
)

func serverCode(err error) string {
	if failure, ok := errors.AsType[*neo4j.Neo4jError](err); ok {
		return failure.Code
	}
	return ""
}

// rolledBack reports a failure that wrote nothing and may not happen again.
func rolledBack(err error) bool {
	switch serverCode(err) {
	case "Neo.TransientError.Transaction.DeadlockDetected",
		"Neo.TransientError.Transaction.Outdated",
		"Neo.TransientError.Transaction.ConstraintsChanged",
		"Neo.ClientError.Statement.EntityNotFound",          // deleted under us
		"Neo.ClientError.Schema.ConstraintValidationFailed", // created under us
		"Neo.ClientError.Cluster.NotALeader":
		return true
	}
	return false
}

func refusedLogin(err error) bool {
	switch serverCode(err) {
	case "Neo.ClientError.Security.Unauthorized",
		"Neo.ClientError.Security.AuthenticationRateLimit",
		"Neo.ClientError.Security.CredentialsExpired":
		return true
	}
	return false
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
	case refusedLogin(err):
		return errs.New(driver.ErrMisconfigured, "%s refused the login: %s", s, cause).
			WithHint("Check NEO4J_USER and NEO4J_PASSWORD.")
	case code == "Neo.ClientError.Security.Forbidden":
		return errs.New(driver.ErrMisconfigured, "%s refused the statement: %s", s, cause).
			WithHint("Give the user the right to write, and to create indexes and constraints.")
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
