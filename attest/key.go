// Package attest holds what escrow signs and how a stranger checks it: keys,
// passes and attestations. It needs no ledger and no policy.
package attest

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/crypto/ssh"

	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/text"
)

// A PublicKey is an Ed25519 public key.
type PublicKey [ed25519.PublicKeySize]byte

// A Signer makes plain Ed25519 signatures.
type Signer interface {
	Public() PublicKey
	Sign(message []byte) ([]byte, error)
}

func (k PublicKey) der() []byte {
	der, _ := x509.MarshalPKIXPublicKey(ed25519.PublicKey(k[:])) // fails only for other types of key
	return der
}

// ID is the SHA-256 digest of the key's PKIX encoding, in hex.
func (k PublicKey) ID() string { return idOf(k.der()) }

// PEM returns the key as cosign and OpenSSL read it.
func (k PublicKey) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: k.der()})
}

// ParsePublicKeys is ParseVerifiers for Ed25519 keys alone.
func ParsePublicKeys(file []byte) ([]PublicKey, error) {
	all, err := ParseVerifiers(file)
	var keys []PublicKey
	for _, key := range all {
		if plain, ok := key.(PublicKey); ok {
			keys = append(keys, plain)
		}
	}
	if len(keys) < len(all) || errors.Is(err, errKind) {
		return nil, errors.New("not an Ed25519 public key, as PEM or as an ssh-ed25519 line")
	}
	return keys, err
}

// A Key is a private key in memory.
type Key struct{ private ed25519.PrivateKey }

// NewKey makes a key.
func NewKey() *Key {
	_, private, _ := ed25519.GenerateKey(nil) // the system's source of randomness never fails
	return &Key{private}
}

// Public returns the key that checks k's signatures.
func (k *Key) Public() PublicKey { return PublicKey(k.private[ed25519.SeedSize:]) }

// Sign signs a message.
func (k *Key) Sign(message []byte) ([]byte, error) { return ed25519.Sign(k.private, message), nil }

// PEM returns the private key as PKCS #8.
func (k *Key) PEM() []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(k.private) // fails only for other types of key
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// ErrPassphrase means that a private key cannot be read without its passphrase.
var ErrPassphrase = errors.New("the key needs its passphrase")

// ParseKey reads an Ed25519 private key, as PKCS #8 or in OpenSSH's format.
// The passphrase may be nil.
func ParseKey(file, passphrase []byte) (*Key, error) {
	private, err := parsePrivate(file, passphrase)
	if err != nil {
		return nil, err
	} else if key := ed25519Key(private); key != nil {
		return key, nil
	}
	return nil, errors.New("not an Ed25519 private key")
}

// parsePrivate returns nil for a file that holds no key of a kind that it knows.
func parsePrivate(file, passphrase []byte) (any, error) {
	file = text.Normalize(file)
	if block, _ := pem.Decode(file); block == nil && bytes.Contains(file, []byte("-----BEGIN")) {
		return nil, errPEM
	}
	parsed, err := ssh.ParseRawPrivateKey(file)
	var locked *ssh.PassphraseMissingError
	if errors.As(err, &locked) {
		if passphrase == nil {
			return nil, ErrPassphrase
		}
		if parsed, err = ssh.ParseRawPrivateKeyWithPassphrase(file, passphrase); err != nil {
			return nil, errors.New("the passphrase is wrong")
		}
	}
	if err != nil {
		parsed = nil
	}
	return parsed, nil
}

func ed25519Key(parsed any) *Key {
	switch private := parsed.(type) {
	case ed25519.PrivateKey:
		return &Key{private}
	case *ed25519.PrivateKey:
		return &Key{*private}
	}
	return nil
}

// OpenKey reads the key at path. At first use it makes one, with mode 0600.
func OpenKey(path string) (*Key, error) {
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		file = NewKey().PEM()
		if err = durable.Create(path, file); errors.Is(err, fs.ErrExist) {
			file, err = os.ReadFile(path) // another process came first
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the signing key: %w", err)
	}
	key, err := ParseKey(file, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; put back a copy of the signing key", path, err)
	}
	return key, nil
}
