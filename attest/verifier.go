package attest

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"example.com/git-escrow/internal/text"
)

// A Verifier is a public key of any kind: Ed25519, which is a [PublicKey], ECDSA,
// RSA, or one in a hardware token. Two that are the same key compare equal.
type Verifier interface {
	// ID is the SHA-256 digest of the key's PKIX encoding, in hex.
	ID() string
	// Encode returns the key as PEM, or a hardware key as an SSH line.
	Encode() []byte
	// Signed reports whether the key made that signature of the message.
	Signed(message, signature []byte) bool

	der() []byte
}

// An AnySigner signs with a key of any kind.
type AnySigner interface {
	Verifier() Verifier
	Sign(message []byte) ([]byte, error)
}

// ed25519Signer makes a Signer an AnySigner.
type ed25519Signer struct{ Signer }

func (s ed25519Signer) Verifier() Verifier { return s.Public() }

// Verifier is Public, as a key of any kind.
func (k *Key) Verifier() Verifier { return k.Public() }

// Encode is PEM.
func (k PublicKey) Encode() []byte { return k.PEM() }

// Signed reports whether the key made that signature of the message.
func (k PublicKey) Signed(message, signature []byte) bool {
	return ed25519.Verify(k[:], message, signature)
}

func idOf(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}

// A pkixKey is the PKIX encoding of an ECDSA or RSA key.
type pkixKey string

func (k pkixKey) der() []byte { return []byte(k) }
func (k pkixKey) ID() string  { return idOf(k.der()) }

func (k pkixKey) Encode() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: k.der()})
}

func (k pkixKey) Signed(message, signature []byte) bool {
	parsed, _ := x509.ParsePKIXPublicKey(k.der())
	short := sha256.Sum256(message)
	switch key := parsed.(type) {
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, short[:], signature) == nil
	case *ecdsa.PublicKey:
		digest := short[:]
		switch key.Curve {
		case elliptic.P384():
			sum := sha512.Sum384(message)
			digest = sum[:]
		case elliptic.P521():
			sum := sha512.Sum512(message)
			digest = sum[:]
		}
		return ecdsa.VerifyASN1(key, digest, signature)
	}
	return false
}

// A hardwareKey is an SSH key of a kind that starts with "sk-".
type hardwareKey struct{ pkix, wire string }

// touched is the flag by which a token says that a person was there.
const touched = 0x01

func (k hardwareKey) der() []byte { return []byte(k.pkix) }
func (k hardwareKey) ID() string  { return idOf(k.der()) }

func (k hardwareKey) Encode() []byte {
	key, _ := ssh.ParsePublicKey([]byte(k.wire)) // it was parsed before
	return ssh.MarshalAuthorizedKey(key)
}

func (k hardwareKey) Signed(message, signature []byte) bool {
	var parsed ssh.Signature
	key, err := ssh.ParsePublicKey([]byte(k.wire))
	return err == nil && ssh.Unmarshal(signature, &parsed) == nil &&
		len(parsed.Rest) > 0 && parsed.Rest[0]&touched != 0 && key.Verify(message, &parsed) == nil
}

var errKind = errors.New("not an Ed25519, ECDSA, RSA or hardware (sk-) public key, as PEM or as an SSH line")

// NewVerifier takes an Ed25519, ECDSA or RSA key as the standard library has it.
func NewVerifier(public crypto.PublicKey) (Verifier, error) {
	switch key := public.(type) {
	case ed25519.PublicKey:
		if len(key) != ed25519.PublicKeySize {
			return nil, errKind
		}
		return PublicKey(key), nil
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < 2048 || bits > 8192 {
			return nil, fmt.Errorf("the RSA key has %d bits, and must have from 2048 to 8192", bits)
		}
	case *ecdsa.PublicKey:
		if key.Curve == elliptic.P224() {
			return nil, errors.New("the ECDSA key must be on P-256, P-384 or P-521")
		}
	default:
		return nil, errKind
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return nil, err
	}
	return pkixKey(der), nil
}

func sshVerifier(wire []byte) (Verifier, error) {
	key, _ := ssh.ParsePublicKey(wire)
	plain, ok := key.(ssh.CryptoPublicKey)
	if !ok {
		return nil, errKind
	}
	inner, err := NewVerifier(plain.CryptoPublicKey())
	if err == nil && (key.Type() == ssh.KeyAlgoSKED25519 || key.Type() == ssh.KeyAlgoSKECDSA256) {
		return hardwareKey{string(inner.der()), string(key.Marshal())}, nil
	}
	return inner, err
}

// ParseVerifiers reads one or more keys of any kind, as PEM blocks or SSH public key lines.
func ParseVerifiers(file []byte) ([]Verifier, error) {
	var keys []Verifier
	var block []byte
	for line := range bytes.Lines(text.Normalize(file)) {
		var key Verifier
		var err error
		switch line = bytes.TrimSpace(line); {
		case bytes.Contains(line, []byte("PRIVATE KEY")):
			return nil, errors.New("that is a private key; give the public one")
		case bytes.HasPrefix(line, []byte("-----END")):
			key, err = parsePEM(append(block, line...))
			block = nil
		case block != nil || bytes.HasPrefix(line, []byte("-----BEGIN")):
			block = append(append(block, line...), '\n')
			continue
		case len(line) == 0 || line[0] == '#':
			continue
		default:
			key, err = parseSSH(line)
		}
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	if block != nil {
		return nil, errPEM
	} else if len(keys) == 0 {
		return nil, errors.New("it holds no whole public key")
	}
	return keys, nil
}

var errPEM = errors.New("it holds no whole PEM block; its BEGIN and END lines must be lines of their own, and not indented")

func parsePEM(encoded []byte) (Verifier, error) {
	block, _ := pem.Decode(encoded)
	if block == nil {
		return nil, errPEM
	}
	key, _ := x509.ParsePKIXPublicKey(block.Bytes) // nil is of no kind
	return NewVerifier(key)
}

func parseSSH(line []byte) (Verifier, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey(line)
	if err != nil {
		return nil, errKind
	}
	return sshVerifier(key.Marshal())
}
