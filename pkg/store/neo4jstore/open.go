// Package neo4jstore keeps a fleet in Neo4j 5.26 or later. For a cluster, use a neo4j:// URI.
// It is tested on a single server, and on stand-ins for a cluster's members; not on a real cluster or Aura.
//
// Every call is one auto-commit statement on the writer, so a frozen client
// holds no lock and replica lag is never taken for death. The first write sets
// up indexes and constraints. Reads change nothing.
package neo4jstore

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // without it, a stamp in a named zone is unreadable

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/neo4j/neo4j-go-driver/v5/neo4j/config"
	"github.com/neo4j/neo4j-go-driver/v5/neo4j/notifications"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Config says where the server is and how to log in.
type Config struct {
	URI      string // default bolt://localhost:7687
	User     string // default neo4j
	Password string // empty: no authentication
	Database string // default: the user's home database
	// ReloadPassword, if set, is called when the server refuses Password, and returns the one that holds now.
	ReloadPassword func() (string, error)
	// RootCAs replaces the system's authorities for a bolt+s or neo4j+s URI.
	RootCAs *x509.CertPool
}

// idleBeforeProbe is how long a pooled connection may sit before it is tested on reuse.
const idleBeforeProbe = 45 * time.Second

// connectionLifetime stays under the 50 minutes that Aura asks for. The driver's default is an hour.
const connectionLifetime = 45 * time.Minute

// connectTimeout leaves a call the time to try another member, after one whose machine is gone.
const connectTimeout = 3 * time.Second

// Open checks cfg and returns a handle that connects at first use.
func Open(cfg Config) (*fleet.DB, error) {
	uri, err := parseURI(cmp.Or(cfg.URI, "bolt://localhost:7687"))
	if err != nil {
		return nil, err
	}
	if cfg.RootCAs != nil && !strings.HasSuffix(uri.Scheme, "+s") {
		return nil, errs.New(driver.ErrMisconfigured, "a CA was given, but %s:// does not verify certificates", uri.Scheme).
			WithHint("Use bolt+s:// or neo4j+s://.")
	}
	cluster := &cluster{}
	open := func(password string) (neo4j.DriverWithContext, error) {
		auth := neo4j.NoAuth()
		if password != "" {
			auth = neo4j.BasicAuth(cmp.Or(cfg.User, "neo4j"), password, "")
		}
		return neo4j.NewDriverWithContext(uri.String(), auth, func(c *config.Config) {
			c.AddressResolver = cluster.resolve
			c.SocketConnectTimeout = connectTimeout
			c.MaxConnectionLifetime = connectionLifetime
			c.UserAgent = "lubdub"
			c.TelemetryDisabled = true
			c.NotificationsMinSeverity = notifications.DisabledLevel
			c.ConnectionLivenessCheckTimeout = idleBeforeProbe
			c.TlsConfig = &tls.Config{RootCAs: cfg.RootCAs, MinVersion: tls.VersionTLS12}
		})
	}
	client, err := open(cfg.Password)
	if err != nil {
		return nil, badURI("the driver refuses its options")
	}
	s := newStore(client, cfg.Database)
	s.pool, s.login, s.cluster = newPool(client, cfg.Password), newLogin(cfg.Password, cfg.ReloadPassword), cluster
	s.pool.open = open
	return driver.Seal(new(fleet.DB), s), nil
}

// FromDriver uses a driver that the application already has. An empty database
// is the user's home database. Closing the handle leaves the driver open.
func FromDriver(client neo4j.DriverWithContext, database string) *fleet.DB {
	return driver.Seal(new(fleet.DB), newStore(client, database))
}

// parseURI never repeats the text, which may have a password in it.
func parseURI(text string) (*url.URL, error) {
	schemes := []string{"bolt", "bolt+s", "bolt+ssc", "neo4j", "neo4j+s", "neo4j+ssc"}
	uri, err := url.Parse(text)
	switch {
	case strings.Contains(text, "@"):
		return nil, badURI("it has a login in it, which belongs in NEO4J_USER and NEO4J_PASSWORD")
	case err != nil:
		return nil, badURI("it is not a URI")
	case !slices.Contains(schemes, uri.Scheme):
		return nil, badURI("it starts with none of " + strings.Join(schemes, "://, ") + "://")
	case uri.Hostname() == "":
		return nil, badURI("it names no host")
	case strings.Trim(uri.Path, "/") != "":
		return nil, badURI("it has a path; a database's name belongs in NEO4J_DATABASE")
	}
	return uri, nil
}

func badURI(cause string) error {
	return errs.New(driver.ErrMisconfigured, "cannot use the Neo4j URI: %s", cause).
		WithHint("Set NEO4J_URI to something like bolt://localhost:7687.")
}
