package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

const mostLeaves = 1000

// An Authority signs certificates for one task. Its key is never written
// anywhere, and only that task's sandbox or container trusts it.
type Authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate

	mu      sync.Mutex
	leafKey *ecdsa.PrivateKey
	leaves  map[string]*tls.Certificate
}

func NewAuthority(task string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return authorityWith(task, key)
}

// SharedAuthority returns an authority that can stand in for any other with the same task and secret of 32 bytes.
func SharedAuthority(task string, secret []byte) (*Authority, error) {
	// Without its first bit, the number is below the order of the curve.
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), append([]byte{secret[0] & 0x7f}, secret[1:]...))
	if err != nil {
		return nil, err
	}
	return authorityWith(task, key)
}

func authorityWith(task string, key *ecdsa.PrivateKey) (*Authority, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "git-escrow task " + task},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(signed)
	return &Authority{key: key, certificate: certificate}, err
}

func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// Leaf returns a certificate for a host.
func (a *Authority) Leaf(host string) (_ *tls.Certificate, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil {
		return leaf, nil
	}
	if a.leafKey == nil || len(a.leaves) >= mostLeaves {
		a.leaves = map[string]*tls.Certificate{}
		if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: host[:min(len(host), 64)]},
		NotBefore: a.certificate.NotBefore, NotAfter: a.certificate.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.leafKey.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: a.leafKey}
	return a.leaves[host], nil
}
