package ps

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel's sock_diag interface, which ss uses: an inet_diag_req_v2 is answered with an inet_diag_msg for each socket.
const (
	diagRequestSize = 56
	diagMessageSize = 72
	diagInodeAt     = 68
	diagInfo        = 2 // the attribute that holds a tcp_info
	established     = 1 << unix.BPF_TCP_ESTABLISHED
)

// Received adds up the bytes that the open TCP connections of the processes have had.
// /proc/PID/io will not do: it leaves out what is read with recv, and counts the program's own wake-ups.
func Received(processes []Process) (total int64, err error) {
	sockets := map[uint32]bool{}
	for _, p := range processes {
		folder := fmt.Sprintf("/proc/%d/fd/", p.PID)
		entries, _ := os.ReadDir(folder) // it may have ended
		for _, entry := range entries {
			var inode uint32
			link, _ := os.Readlink(folder + entry.Name())
			if _, err := fmt.Sscanf(link, "socket:[%d]", &inode); err == nil {
				sockets[inode] = true
			}
		}
	}
	add := func(message []byte) {
		if len(message) >= diagMessageSize && sockets[binary.NativeEndian.Uint32(message[diagInodeAt:])] {
			total += bytesReceived(message[diagMessageSize:])
		}
	}
	err = eachConnection(unix.AF_INET, add)
	_ = eachConnection(unix.AF_INET6, add) // a system may have no IPv6
	return total, err
}

func eachConnection(family byte, visit func(message []byte)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var request [unix.SizeofNlMsghdr + diagRequestSize]byte
	binary.NativeEndian.PutUint32(request[:], uint32(len(request)))
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	copy(request[unix.SizeofNlMsghdr:], []byte{family, unix.IPPROTO_TCP, 1 << (diagInfo - 1)})
	binary.NativeEndian.PutUint32(request[unix.SizeofNlMsghdr+4:], established)
	if _, err := unix.Write(fd, request[:]); err != nil {
		return err
	}
	for buffer := make([]byte, 64<<10); ; {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return err
		}
		for _, message := range messages {
			switch message.Header.Type {
			case unix.NLMSG_DONE:
				return nil
			case unix.NLMSG_ERROR:
				return errors.ErrUnsupported
			}
			visit(message.Data)
		}
	}
}

func bytesReceived(attributes []byte) int64 {
	const at = unix.SizeofRtAttr + int(unsafe.Offsetof(unix.TCPInfo{}.Bytes_received))
	for len(attributes) >= at+8 {
		size, kind := int(binary.NativeEndian.Uint16(attributes)), binary.NativeEndian.Uint16(attributes[2:])
		if kind == diagInfo && size >= at+8 {
			return int64(binary.NativeEndian.Uint64(attributes[at:]))
		}
		attributes = attributes[min(max((size+3)&^3, unix.SizeofRtAttr), len(attributes)):]
	}
	return 0
}
