package attest

import (
	"crypto/rand"
	"encoding/asn1"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// AgentSigners returns the Ed25519 keys of the ssh-agent at the other end of
// conn. They sign for as long as conn is open.
func AgentSigners(conn io.ReadWriter) ([]Signer, error) {
	all, err := AllAgentSigners(conn)
	var signers []Signer
	for _, signer := range all {
		if public, ok := signer.Verifier().(PublicKey); ok {
			signers = append(signers, plainSigner{signer, public})
		}
	}
	return signers, err
}

type plainSigner struct {
	AnySigner
	public PublicKey
}

func (s plainSigner) Public() PublicKey { return s.public }

// AllAgentSigners is AgentSigners for keys of every kind.
func AllAgentSigners(conn io.ReadWriter) ([]AnySigner, error) {
	keys, err := agent.NewClient(conn).Signers()
	if err != nil {
		return nil, fmt.Errorf("cannot ask ssh-agent for its keys: %w", err)
	}
	var signers []AnySigner
	for _, key := range keys {
		if public, err := sshVerifier(key.PublicKey().Marshal()); err == nil {
			signers = append(signers, sshSigner{key, public, "ssh-agent"})
		}
	}
	return signers, nil
}

// ParseSigner is ParseKey for an Ed25519, ECDSA or RSA key.
func ParseSigner(file, passphrase []byte) (AnySigner, error) {
	private, err := parsePrivate(file, passphrase)
	if err != nil {
		return nil, err
	} else if key := ed25519Key(private); key != nil {
		return key, nil
	}
	key, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return nil, errors.New("not an Ed25519, ECDSA or RSA private key; for a hardware key, add it to ssh-agent and name its .pub file")
	}
	public, err := sshVerifier(key.PublicKey().Marshal())
	if err != nil {
		return nil, err
	}
	return sshSigner{key, public, "the key"}, nil
}

// An sshSigner turns SSH's signatures into those that a Verifier reads.
type sshSigner struct {
	key    ssh.Signer
	public Verifier
	name   string
}

func (s sshSigner) Verifier() Verifier { return s.public }

func (s sshSigner) Sign(message []byte) ([]byte, error) {
	var made *ssh.Signature
	var err error
	if key, ok := s.key.(ssh.AlgorithmSigner); ok && key.PublicKey().Type() == ssh.KeyAlgoRSA {
		made, err = key.SignWithAlgorithm(rand.Reader, message, ssh.KeyAlgoRSASHA256) // the default is SHA-1
	} else {
		made, err = s.key.Sign(rand.Reader, message)
	}
	if err != nil {
		return nil, fmt.Errorf("%s did not sign: %w", s.name, err)
	}
	signature, hint := made.Blob, ""
	var point struct{ R, S *big.Int }
	if _, ok := s.public.(hardwareKey); ok {
		signature, hint = ssh.Marshal(made), ", or one without a touch; use a hardware key that asks for one"
	} else if strings.HasPrefix(made.Format, "ecdsa-") && ssh.Unmarshal(made.Blob, &point) == nil {
		signature, err = asn1.Marshal(point)
	}
	if err != nil || !s.public.Signed(message, signature) {
		return nil, fmt.Errorf("%s gave a wrong signature%s", s.name, hint)
	}
	return signature, nil
}
