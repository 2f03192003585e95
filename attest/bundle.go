package attest

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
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
	Key    PublicKey
	Bundle []byte
	// Statement is the JSON that was signed, with any fields that Predicate lacks.
	Statement []byte
}

// Sign returns the Sigstore bundle that attests p.
func Sign(signer Signer, p *Predicate) ([]byte, error) {
	encoded, err := json.Marshal(statement[*Predicate]{statementType, []subject{p.subject()}, PredicateType, p})
	if err != nil {
		return nil, err
	}
	return signStatement(signer, encoded)
}

// signStatement wraps any in-toto statement in a signed Sigstore bundle.
func signStatement(signer Signer, statement []byte) ([]byte, error) {
	envelope, err := dsse.WrapSigner(messageSigner{signer}, payloadType).SignMessage(bytes.NewReader(statement))
	if err != nil {
		return nil, fmt.Errorf("cannot sign the attestation: %w", err)
	}
	b := bundle{MediaType: bundleType, Envelope: envelope}
	hint := sha256.Sum256(signer.Public().der())
	b.Material.PublicKey.Hint = base64.StdEncoding.EncodeToString(hint[:])
	return json.Marshal(b)
}

// messageSigner puts a Signer behind sigstore's interface.
type messageSigner struct{ Signer }

func (s messageSigner) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	key := s.Public()
	return ed25519.PublicKey(key[:]), nil
}

func (s messageSigner) SignMessage(message io.Reader, _ ...signature.SignOption) ([]byte, error) {
	content, err := io.ReadAll(message)
	if err != nil {
		return nil, err
	}
	return s.Sign(content)
}

// ErrUntrusted means that none of the given keys signed a bundle.
var ErrUntrusted = errors.New("no trusted key signed it")

// Verify checks that one of the keys signed the bundle, and only then reads it.
func Verify(encoded []byte, keys ...PublicKey) (*Attestation, error) {
	var b bundle
	if err := json.Unmarshal(text.Normalize(encoded), &b); err != nil || b.MediaType != bundleType {
		return nil, errors.New("not a Sigstore bundle")
	}
	for _, key := range keys {
		verifier, err := signature.LoadED25519Verifier(key[:])
		if err != nil {
			return nil, err
		}
		var payload []byte
		envelope := dsse.WrapVerifier(verifier, dsse.WithExpectedPayloadType(payloadType), dsse.WithDecodedPayload(&payload))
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
		return &Attestation{Predicate: s.Predicate, Key: key, Bundle: encoded, Statement: payload}, nil
	}
	return nil, ErrUntrusted
}
