package sqlitestore

import (
	"os"
	"slices"
	"strings"
)

func mountOf(path string) mount {
	table, _ := os.ReadFile("/proc/self/mountinfo") // without /proc, nothing is known against the place
	return mountIn(string(table), path)
}

// networkSystems leaves out 9p and virtiofs, by which a sandbox reaches a disk of its own machine.
var networkSystems = []string{
	"nfs", "nfs4", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2",
	"fuse.sshfs", "fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs", "fuse.rclone", "fuse.s3fs", "fuse.gcsfuse",
}

var unescapeMountPoint = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// mountIn finds the deepest mount above path in a table of the form of proc_pid_mountinfo(5).
func mountIn(table, path string) (found mount) {
	const mountPoint = 4
	deepest := 0
	for line := range strings.Lines(table) {
		before, after, _ := strings.Cut(line, " - ")
		fields := strings.Split(before, " ")
		if len(fields) <= mountPoint {
			continue
		}
		point := strings.TrimSuffix(unescapeMountPoint.Replace(fields[mountPoint]), "/")
		if len(point) < deepest || !strings.HasPrefix(path+"/", point+"/") {
			continue
		}
		deepest, found = len(point), mount{onFile: point == path}
		if system, _, _ := strings.Cut(after, " "); slices.Contains(networkSystems, system) {
			found.network = system
		}
	}
	return found
}
