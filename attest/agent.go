package attest

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// AgentSigners returns the Ed25519 keys of the ssh-agent at the other end of
// conn. They sign for as long as conn is open.
func AgentSigners(conn io.ReadWriter) ([]Signer, error) {
	client := agent.NewClient(conn)
	keys, err := client.List()
	if err != nil {
		return nil, fmt.Errorf("cannot ask ssh-agent for its keys: %w", err)
	}
	var signers []Signer
	for _, key := range keys {
		if public, err := ParsePublicKeys(ssh.MarshalAuthorizedKey(key)); err == nil {
			signers = append(signers, agentSigner{client, key, public[0]})
		}
	}
	return signers, nil
}

type agentSigner struct {
	agent  agent.Agent
	key    ssh.PublicKey
	public PublicKey
}

func (s agentSigner) Public() PublicKey { return s.public }

func (s agentSigner) Sign(message []byte) ([]byte, error) {
	signature, err := s.agent.Sign(s.key, message)
	if err != nil {
		return nil, fmt.Errorf("ssh-agent did not sign: %w", err)
	}
	if !ed25519.Verify(s.public[:], message, signature.Blob) {
		return nil, errors.New("ssh-agent gave a wrong signature")
	}
	return signature.Blob, nil
}
