package clustertest

import (
	"encoding/binary"
	"math"
	"net"
	"slices"
)

// The tags of the Bolt messages that a member looks at.
const (
	run     = 0x10
	logon   = 0x6A
	success = 0x70
	failure = 0x7F
)

type object = map[string]any

// writeMessage leaves an error to the connection's reader, which gets it too.
func writeMessage(conn net.Conn, message []byte) {
	var chunked []byte
	for chunk := range slices.Chunk(message, math.MaxUint16) {
		chunked = append(binary.BigEndian.AppendUint16(chunked, uint16(len(chunk))), chunk...)
	}
	_, _ = conn.Write(append(chunked, 0, 0))
}

// pack encodes a message in PackStream. Its fields hold texts, small numbers, and lists and maps of under 16 items.
func pack(tag byte, fields ...any) []byte {
	return appendValues([]byte{0xB0 + byte(len(fields)), tag}, fields...)
}

func appendValues(out []byte, values ...any) []byte {
	for _, value := range values {
		switch value := value.(type) {
		case int:
			out = append(out, byte(value))
		case string:
			out = append(binary.BigEndian.AppendUint16(append(out, 0xD1), uint16(len(value))), value...)
		case []any:
			out = appendValues(append(out, 0x90+byte(len(value))), value...)
		case object:
			out = append(out, 0xA0+byte(len(value)))
			for key, item := range value {
				out = appendValues(out, key, item)
			}
		}
	}
	return out
}

// firstText returns a message's first field, which is a text of under 64 KiB.
func firstText(message []byte) string {
	switch marker, rest := message[2], message[3:]; marker {
	case 0xD0:
		return string(rest[1:][:rest[0]])
	case 0xD1:
		return string(rest[2:][:binary.BigEndian.Uint16(rest)])
	default:
		return string(rest[:marker&0x0F])
	}
}
