package api

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// socketID is the kernel's inet_diag_sockid. Ports and addresses are in network order.
type socketID struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      [2]uint32
}

// userOf asks the kernel who owns the local TCP socket that is connected from one address to another.
func userOf(from, to netip.AddrPort) (int, error) {
	const noCookie = ^uint32(0)
	id, family := socketID{Cookie: [2]uint32{noCookie, noCookie}}, uint8(unix.AF_INET6)
	if from.Addr().Unmap().Is4() {
		family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(id.SourcePort[:], from.Port())
	binary.BigEndian.PutUint16(id.DestinationPort[:], to.Port())
	copy(id.Source[:], from.Addr().Unmap().AsSlice())
	copy(id.Destination[:], to.Addr().Unmap().AsSlice())
	question := struct { // inet_diag_req_v2
		Header                 unix.NlMsghdr
		Family, Protocol, _, _ uint8
		States                 uint32
		ID                     socketID
	}{Family: family, Protocol: unix.IPPROTO_TCP, States: ^uint32(0), ID: id}
	question.Header = unix.NlMsghdr{Len: uint32(binary.Size(question)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	var answer struct { // inet_diag_msg
		Header              unix.NlMsghdr
		_                   [4]byte
		ID                  socketID
		_, _, _, UID, Inode uint32
	}

	kernel, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|syscall.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer unix.Close(kernel) //nolint:errcheck // nothing is lost
	message, _ := binary.Append(nil, binary.NativeEndian, question)
	if _, err := unix.Write(kernel, message); err != nil {
		return 0, err
	}
	message = make([]byte, 1<<10)
	if _, _, err := unix.Recvfrom(kernel, message, unix.MSG_DONTWAIT); err != nil {
		return 0, err
	}
	_, _ = binary.Decode(message, binary.NativeEndian, &answer) // the buffer is long enough
	// A socket that its process has closed has no inode, and reads as root's. With no match, the kernel offers a listener.
	if answer.Header.Type != unix.SOCK_DIAG_BY_FAMILY || answer.Inode == 0 || answer.ID.DestinationPort != id.DestinationPort {
		return 0, errors.New("no process has that connection open")
	}
	return int(answer.UID), nil
}
