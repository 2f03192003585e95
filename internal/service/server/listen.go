package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"example.com/git-escrow/internal/text"
)

// Endpoint says where and how the service listens.
type Endpoint struct {
	Address  string
	TLSCert  string // PEM files; both or neither
	TLSKey   string
	Insecure bool // allows plain HTTP beyond loopback
}

// Listen opens the endpoint. Tokens cross a network in the clear only if the operator insists.
func (e Endpoint) Listen() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", e.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w; give HOST:PORT, as in 127.0.0.1:8418", e.Address, err)
	}
	var pair *keyPair
	if e.TLSCert != "" {
		pair = &keyPair{certFile: e.TLSCert, keyFile: e.TLSKey}
		if _, err := pair.current(nil); err != nil {
			return nil, err
		}
	} else if !e.Insecure && !address.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not loopback, so tokens would cross a network in the clear; "+
			"add --tls-cert and --tls-key, or --insecure-http if that network is private", e.Address)
	}
	listener, err := net.ListenTCP("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is in use; stop what listens there, or choose another address with --listen", e.Address)
	case err != nil:
		return nil, fmt.Errorf("cannot listen: %w", err)
	case pair == nil:
		return listener, nil
	}
	return tls.NewListener(listener, &tls.Config{GetCertificate: pair.current, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}), nil
}

// A keyPair is a certificate that may be renewed while the service runs.
type keyPair struct {
	certFile, keyFile string

	mu      sync.Mutex
	loaded  *tls.Certificate
	changed time.Time
}

// current keeps to the last good pair while the files are half written.
func (k *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	info, err := os.Stat(k.certFile)
	if err == nil && (k.loaded == nil || !info.ModTime().Equal(k.changed)) {
		var pair tls.Certificate
		if pair, err = k.read(); err == nil {
			k.loaded, k.changed = &pair, info.ModTime()
		}
	}
	if k.loaded == nil {
		return nil, fmt.Errorf("cannot load the certificate: %w; --tls-cert and --tls-key need a matching pair of PEM files", err)
	}
	return k.loaded, nil
}

func (k *keyPair) read() (tls.Certificate, error) {
	cert, noCert := text.ReadFile(k.certFile)
	key, noKey := text.ReadFile(k.keyFile)
	if err := cmp.Or(noCert, noKey); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}
