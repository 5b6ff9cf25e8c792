package sqlitestore

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheDeepestMountBearsAFile(t *testing.T) {
	const table = `26 32 0:24 / /srv/team\040share rw,relatime shared:7 - nfs4 nas:/team rw
32 2 254:0 / / rw,relatime - ext4 /dev/vda rw
33 26 254:1 / /srv/team\040share/local rw - xfs /dev/vdb rw
34 32 254:0 /var/lib/lubdub/fleet.db /data/fleet.db rw - ext4 /dev/vda rw
35 32 0:40 / /mnt rw - autofs systemd-1 rw
36 35 0:41 / /mnt rw - fuse.sshfs nas: rw
37 32 0:42 / /from-the-mac rw - virtiofs host_mark rw
`
	for path, want := range map[string]mount{
		"/var/fleet.db":                  {},
		"/srv/team share/fleet.db":       {network: "nfs4"},
		"/srv/team shared/fleet.db":      {},
		"/srv/team share/local/fleet.db": {},
		"/data/fleet.db":                 {onFile: true},
		"/data/fleet.db2":                {},
		"/mnt/fleet.db":                  {network: "fuse.sshfs"},
		"/from-the-mac/fleet.db":         {network: "virtiofs"},
	} {
		assert.Equal(t, want, mountIn(table, path), path)
	}
	assert.Zero(t, mountIn("1 0 0:20 / / rw - 9p none rw\n", "/var/fleet.db"), "a sandbox's root is its own")
}
