//go:build !linux

package api

import (
	"errors"
	"net/netip"
)

func userOf(_, _ netip.AddrPort) (int, error) { return 0, errors.ErrUnsupported }
