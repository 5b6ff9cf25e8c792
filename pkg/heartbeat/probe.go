package heartbeat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

// Probe returns nil while what a [Writer] vouches for is well. It must return when ctx ends.
type Probe func(ctx context.Context) error

// TCPProbe passes while a connection to address, a host and port, can be opened.
func TCPProbe(address string) Probe {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// HTTPProbe passes while a GET of target answers 2xx, with text in the first
// MiB of its body unless text is empty. It uses no proxy and follows no
// redirect, since a login page proves nothing. Its errors do not repeat the URL.
func HTTPProbe(target, text string) Probe {
	const maxBody = 1 << 20
	client := &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
		if err != nil {
			return withoutURL(err)
		}
		response, err := client.Do(request)
		if err != nil {
			return withoutURL(err)
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode/100 != 2 {
			return fmt.Errorf("the reply has status %d", response.StatusCode)
		}
		if text == "" {
			return nil
		}
		body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
		if !bytes.Contains(body, []byte(text)) {
			return errors.Join(fmt.Errorf("the reply does not contain %q", text), err)
		}
		return nil
	}
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
