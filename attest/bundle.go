package attest

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"

	"example.com/git-escrow/internal/text"
)

const (
	bundleType  = "application/vnd.dev.sigstore.bundle.v0.3+json"
	payloadType = "application/vnd.in-toto+json"
)

type bundle struct {
	MediaType string `json:"mediaType"`
	Material  struct {
		PublicKey struct {
			Hint string `json:"hint"`
		} `json:"publicKey"`
	} `json:"verificationMaterial"`
	Envelope json.RawMessage `json:"dsseEnvelope"`
}

// An Attestation is a bundle whose signature has been checked.
type Attestation struct {
	Predicate
	Key    PublicKey // zero unless the key is an Ed25519 one; see SignedBy
	Bundle []byte
	// Statement is the JSON that was signed, with any fields that Predicate lacks.
	Statement []byte

	other Verifier
}

// SignedBy returns the key that signed the bundle, whatever its kind.
func (a *Attestation) SignedBy() Verifier {
	if a.other != nil {
		return a.other
	}
	return a.Key
}

// Digest names the attestation by what was signed.
func (a *Attestation) Digest() string { return idOf(a.Statement)[:32] }

// Sign returns the Sigstore bundle that attests p.
func Sign(signer Signer, p *Predicate) ([]byte, error) { return SignWith(ed25519Signer{signer}, p) }

// SignWith is Sign for a key of any kind. Cosign reads none that is in a hardware token.
func SignWith(signer AnySigner, p *Predicate) ([]byte, error) {
	encoded, err := json.Marshal(statement[*Predicate]{statementType, []subject{p.subject()}, PredicateType, p})
	if err != nil {
		return nil, err
	}
	return signStatement(signer, encoded)
}

// signStatement wraps any in-toto statement in a signed Sigstore bundle.
func signStatement(signer AnySigner, statement []byte) ([]byte, error) {
	envelope, err := dsse.WrapSigner(messageSigner{signer}, payloadType).SignMessage(bytes.NewReader(statement))
	if err != nil {
		return nil, fmt.Errorf("cannot sign the attestation: %w", err)
	}
	b := bundle{MediaType: bundleType, Envelope: envelope}
	hint := sha256.Sum256(signer.Verifier().der())
	b.Material.PublicKey.Hint = base64.StdEncoding.EncodeToString(hint[:])
	return json.Marshal(b)
}

// messageSigner puts a signer behind sigstore's interface.
type messageSigner struct{ AnySigner }

func (s messageSigner) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return x509.ParsePKIXPublicKey(s.Verifier().der())
}

func (s messageSigner) SignMessage(message io.Reader, _ ...signature.SignOption) ([]byte, error) {
	content, err := io.ReadAll(message)
	if err != nil {
		return nil, err
	}
	return s.Sign(content)
}

// messageVerifier puts a key behind sigstore's interface.
type messageVerifier struct{ Verifier }

func (v messageVerifier) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return x509.ParsePKIXPublicKey(v.der())
}

func (v messageVerifier) VerifySignature(signed, message io.Reader, _ ...signature.VerifyOption) error {
	made, err1 := io.ReadAll(signed)
	content, err2 := io.ReadAll(message)
	if err1 != nil || err2 != nil || !v.Signed(content, made) {
		return ErrUntrusted
	}
	return nil
}

// ErrUntrusted means that none of the given keys signed a bundle.
var ErrUntrusted = errors.New("no trusted key signed it")

// Verify checks that one of the keys signed the bundle, and only then reads it.
func Verify(encoded []byte, keys ...PublicKey) (*Attestation, error) {
	all := make([]Verifier, len(keys))
	for i, key := range keys {
		all[i] = key
	}
	return VerifyWith(encoded, all...)
}

// VerifyWith is Verify for keys of any kind.
func VerifyWith(encoded []byte, keys ...Verifier) (*Attestation, error) {
	var b bundle
	if err := json.Unmarshal(text.Normalize(encoded), &b); err != nil || b.MediaType != bundleType {
		return nil, errors.New("not a Sigstore bundle")
	}
	for _, key := range keys {
		var payload []byte
		envelope := dsse.WrapVerifier(messageVerifier{key}, dsse.WithExpectedPayloadType(payloadType), dsse.WithDecodedPayload(&payload))
		if envelope.VerifySignature(bytes.NewReader(b.Envelope), nil) != nil {
			continue
		}
		var s statement[Predicate]
		switch err := json.Unmarshal(payload, &s); {
		case s.Type != statementType || s.PredicateType != PredicateType:
			return nil, fmt.Errorf("its predicate is %q, and this git-escrow reads %q", s.PredicateType, PredicateType)
		case err != nil, len(s.Subject) != 1, !maps.Equal(s.Subject[0].Digest, s.Predicate.subject().Digest):
			return nil, errors.New("its statement is malformed")
		}
		a := &Attestation{Predicate: s.Predicate, Bundle: encoded, Statement: payload}
		if plain, ok := key.(PublicKey); ok {
			a.Key = plain
		} else {
			a.other = key
		}
		return a, nil
	}
	return nil, ErrUntrusted
}
