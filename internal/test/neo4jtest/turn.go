package neo4jtest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// holder names the test of this process whose turn it is.
var holder atomic.Pointer[string]

// takeTurn blocks until no other test, in any process, uses the server at uri.
func takeTurn(t testing.TB, uri string) {
	t.Helper()
	name := t.Name()
	if current := holder.Load(); current != nil && strings.HasPrefix(name+"/", *current+"/") {
		t.Fatalf("%s already holds the server, so Open would wait for ever; share its Server instead", *current)
	}

	sum := sha256.Sum256([]byte(uri))
	release, err := lockFile(filepath.Join(os.TempDir(), fmt.Sprintf("lubdub-neo4j-%x.lock", sum[:8])))
	require.NoError(t, err, "locking the test server")
	holder.Store(&name)
	t.Cleanup(func() {
		holder.Store(nil)
		release()
	})
}
