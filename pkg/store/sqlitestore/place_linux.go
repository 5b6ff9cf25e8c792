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

var networkSystems = []string{
	"nfs", "nfs4", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2",
	"fuse.sshfs", "fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs", "fuse.rclone", "fuse.s3fs", "fuse.gcsfuse",
}

// hostShares carry a host's folder into a virtual machine, as Docker Desktop's bind mounts do. Locks do not cross them.
// A sandbox may have one as its root, which nothing outside opens.
var hostShares = []string{"9p", "virtiofs", "fakeowner", "fuse.grpcfuse", "vboxsf", "fuse.vmhgfs-fuse", "prl_fs"}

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
		system, _, _ := strings.Cut(after, " ")
		if slices.Contains(networkSystems, system) || point != "" && slices.Contains(hostShares, system) {
			found.network = system
		}
	}
	return found
}
