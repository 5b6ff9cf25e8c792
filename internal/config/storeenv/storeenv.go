// Package storeenv chooses and opens a store from the environment.
package storeenv

import (
	"cmp"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/kelseyhightower/envconfig"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/urlstore"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
	"github.com/lubdub-go/lubdub/pkg/store/sqlitestore"
)

// Setting is a variable that is read through textfile.Setting.
type Setting string

// Decode implements envconfig.Decoder.
func (s *Setting) Decode(value string) error {
	*s = Setting(textfile.Setting(value))
	return nil
}

// variables has full names and no prefix, since envconfig would fall back to bare names such as USER.
type variables struct {
	URI          Setting `envconfig:"NEO4J_URI"`
	User         Setting `envconfig:"NEO4J_USER"`
	Username     Setting `envconfig:"NEO4J_USERNAME"`
	Password     string  `envconfig:"NEO4J_PASSWORD"` // spaces and quotes may be part of it
	PasswordFile Setting `envconfig:"NEO4J_PASSWORD_FILE"`
	Database     Setting `envconfig:"NEO4J_DATABASE"`
	CAFile       Setting `envconfig:"NEO4J_CA_FILE"`
	File         Setting `envconfig:"LUBDUB_DB"`
	URL          Setting `envconfig:"LUBDUB_URL"`
	Token        Setting `envconfig:"LUBDUB_TOKEN"`
	ReadToken    Setting `envconfig:"LUBDUB_READ_TOKEN"`
	Parent       Setting `envconfig:"LUBDUB_PARENT_DB"`        // the --db or --url of the program that started this one
	Withheld     Setting `envconfig:"LUBDUB_WITHHELD"`         // the password's variable, which its parent kept from this program
	URLWithheld  Setting `envconfig:"LUBDUB_WITHHELD_FOR_URL"` // set if it kept a monitor's token
	StateHome    Setting `envconfig:"XDG_STATE_HOME"`
}

func read() (env variables, err error) {
	err = envconfig.Process("", &env)
	env.Password = strings.TrimRight(env.Password, "\r\n")
	return env, err
}

func (env variables) namesNeo4j() bool {
	return env.URI != "" || env.Password != "" || env.PasswordFile != "" || env.Withheld != "" && env.File == "" && env.URL == ""
}

// Choice is what a program's flags say of its store. They win over the environment.
type Choice struct {
	File, URL string
	// ReadOnly prefers a monitor's read token. Direct is for a monitor itself, which never goes through another.
	ReadOnly, Direct bool
}

// Named reports whether a flag names the store.
func (c Choice) Named() bool { return c.File != "" || c.URL != "" }

// Env returns the variables that lead a child to the same store. NEO4J_* is left alone, since it may have its own use for it.
func (c Choice) Env() []string {
	switch {
	case c.URL != "":
		return []string{"LUBDUB_URL=" + c.URL, "LUBDUB_PARENT_DB=" + c.URL}
	case c.File == "":
		return nil
	}
	if absolute, err := filepath.Abs(c.File); err == nil && !strings.HasPrefix(c.File, "~/") {
		c.File = absolute
	}
	return []string{"LUBDUB_DB=" + c.File, "LUBDUB_PARENT_DB=" + c.File}
}

// Open opens the store that c names, else the one that the environment names, else the default file.
func Open(c Choice) (*fleet.DB, error) {
	env, err := read()
	if c.Direct {
		env.URL = ""
	}
	switch {
	case err != nil:
		return nil, err
	case c.URL != "" && c.File != "":
		return nil, errs.Invalidf("--url and --db both name a store; use one")
	case c.URL != "" && c.Direct:
		return nil, errs.Invalidf("this needs the store itself, and --url names a monitor").
			WithHint("Run it where the file or Neo4j is at hand, without --url.")
	case c.URL != "":
		return env.openURL(c.URL, c.ReadOnly)
	case c.File != "":
		return openFile(c.File)
	case env.URL != "" && env.URL == env.Parent:
		return env.openURL(string(env.URL), c.ReadOnly)
	case env.File != "" && env.File == env.Parent:
		return openFile(string(env.File))
	case env.namesNeo4j() && env.File != "":
		return nil, misconfigured("both LUBDUB_DB and NEO4J_URI or NEO4J_PASSWORD are set, so the store is unclear").
			WithHint("Unset one.")
	case env.namesNeo4j():
		return env.openNeo4j()
	case env.File != "":
		return openFile(string(env.File))
	case env.URL != "":
		return env.openURL(string(env.URL), c.ReadOnly)
	default:
		return openFile(env.defaultFile())
	}
}

var errWithheld = errors.New("withheld")

func withheld(what string, variable Setting) error {
	return misconfigured("%w", errs.New(errWithheld, "this needs %s, which lubdub keeps from the commands that it runs", what)).
		WithHint("If the command should have it, start the sidecar or worker above it with --pass-env %s.", variable)
}

// OpenForAgent is Open for a program that may have a sidecar's socket in place of the store. On the handle that it
// then returns, an agent's verbs work, and anything else says what is missing.
func OpenForAgent(c Choice) (*fleet.DB, error) {
	path := socket.Offered()
	if path != "" && !c.Named() && !socket.OfferedByParent() && !AtHand() {
		return agentapi.SocketOnly(path, misconfigured("this needs the store, and the environment names only a socket").
			WithHint("Set NEO4J_URI and NEO4J_PASSWORD, LUBDUB_URL or LUBDUB_DB.")), nil
	}
	db, err := Open(c)
	if path != "" && !c.Named() && errors.Is(err, errWithheld) {
		return agentapi.SocketOnly(path, err), nil
	}
	return db, err
}

func (env variables) openURL(address string, readOnly bool) (*fleet.DB, error) {
	token := cmp.Or(env.Token, env.ReadToken)
	if readOnly {
		token = cmp.Or(env.ReadToken, env.Token)
	}
	if token == "" && env.URLWithheld != "" {
		return nil, withheld("the monitor's token", "LUBDUB_TOKEN")
	}
	store, err := urlstore.Open(address, string(token))
	if err != nil {
		return nil, err
	}
	return storeio.Wrap(store), nil
}

// ThroughMonitor reports whether a store is a monitor's URL.
func ThroughMonitor(db *fleet.DB) bool {
	_, is := storeio.Backend(db).(*urlstore.Store)
	return is
}

func (env variables) defaultFile() string {
	if filepath.IsAbs(string(env.StateHome)) {
		return filepath.Join(string(env.StateHome), "lubdub", "fleet.db")
	}
	return "~/.local/state/lubdub/fleet.db"
}

// AtHand reports whether the environment leads to a store that is in use, rather than to a new and empty one.
func AtHand() bool {
	env, _ := read()
	if env.namesNeo4j() || env.File != "" || env.URL != "" {
		return true
	}
	path, _ := expand(env.defaultFile())
	_, err := os.Stat(path)
	return err == nil
}

// OpenNeo4j opens the Neo4j that the environment names, and nothing else.
func OpenNeo4j() (*fleet.DB, error) {
	env, err := read()
	if err != nil {
		return nil, err
	}
	if !env.namesNeo4j() {
		return nil, misconfigured("the environment names no Neo4j").WithHint("Set NEO4J_URI and NEO4J_PASSWORD.")
	}
	return env.openNeo4j()
}

func openFile(path string) (*fleet.DB, error) {
	path, err := expand(path)
	if err != nil {
		return nil, misconfigured("cannot place the embedded store: %w", err).WithHint("Name a file with LUBDUB_DB.")
	}
	return sqlitestore.Open(path)
}

// expand replaces a leading ~, which env files and service units leave as it is.
func expand(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, rest), err
}

func (env variables) openNeo4j() (*fleet.DB, error) {
	cfg := neo4jstore.Config{
		URI: string(env.URI), User: string(cmp.Or(env.User, env.Username)), Password: env.Password,
		Database: string(env.Database),
	}
	if env.Withheld != "" && env.Password == "" && env.PasswordFile == "" {
		return nil, withheld("the database's password", env.Withheld)
	}
	if env.PasswordFile != "" {
		if env.Password != "" {
			return nil, misconfigured("both NEO4J_PASSWORD and NEO4J_PASSWORD_FILE are set").WithHint("Unset one.")
		}
		var err error
		if cfg.Password, err = env.readPassword(); err != nil {
			return nil, err
		}
		if file, err := os.Stat(string(env.PasswordFile)); err == nil && file.Mode().IsRegular() { // a pipe can be read once
			cfg.ReloadPassword = env.readPassword
		}
	}
	if env.CAFile != "" {
		text, err := readText("NEO4J_CA_FILE", env.CAFile)
		if err != nil {
			return nil, err
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM([]byte(text)) {
			return nil, misconfigured("NEO4J_CA_FILE names a file with no certificate").WithHint("Use a PEM file.")
		}
	}
	return neo4jstore.Open(cfg)
}

func (env variables) readPassword() (string, error) {
	text, err := readText("NEO4J_PASSWORD_FILE", env.PasswordFile)
	password := strings.TrimRight(text, "\r\n")
	if err == nil && password == "" {
		err = misconfigured("NEO4J_PASSWORD_FILE names an empty file").WithHint("Put the password in it.")
	}
	return password, err
}

// readText leaves the path out of its errors: a password set in the wrong variable would be in it.
func readText(variable string, path Setting) (string, error) {
	const maxSize = 4 << 20
	data, err := textfile.Read(string(path), maxSize)
	text := ""
	if err == nil {
		text, err = textfile.Decode(data)
	}
	if err != nil {
		cause := strings.ReplaceAll(err.Error(), string(path), "the file")
		return "", misconfigured("cannot use %s: %s", variable, cause).WithHint("Check its path and permissions.")
	}
	return text, nil
}

func misconfigured(format string, args ...any) *errs.Error {
	return errs.New(fleet.ErrMisconfigured, format, args...)
}
