package approvers

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"example.com/git-escrow/attest"
)

// OpenSigner returns the key in a file, or nil for an empty path. A public key stands for
// its private half in ssh-agent. Passphrase is called only for a locked key, and may return nil.
func OpenSigner(path string, passphrase func() []byte) (attest.AnySigner, error) {
	if os.Getenv("ESCROW_TASK") != "" {
		return nil, errors.New("an agent never approves; a person runs this outside the task")
	} else if path == "" {
		return nil, nil
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key: %w", err)
	}
	if public, err := attest.ParseVerifiers(file); err == nil {
		inAgent := AgentSigners()
		if i := slices.IndexFunc(inAgent, func(s attest.AnySigner) bool { return s.Verifier() == public[0] }); i >= 0 {
			return inAgent[i], nil
		}
		return nil, fmt.Errorf("%s is a public key, and ssh-agent lacks its private half; add that with ssh-add, or name its file", path)
	}
	key, err := attest.ParseSigner(file, nil)
	if errors.Is(err, attest.ErrPassphrase) {
		key, err = attest.ParseSigner(file, passphrase())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot sign with %s: %w", path, err)
	}
	return key, nil
}

// AgentSigners returns ssh-agent's keys, if there is one to ask. The
// connection lasts as long as the command.
func AgentSigners() []attest.AnySigner {
	conn, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil
	}
	signers, _ := attest.AllAgentSigners(conn)
	return signers
}

// FindIssuer returns the approver who signs: with the chosen key if that is not nil,
// else the local one, else the first key of ssh-agent that the operator has listed.
func (l *List) FindIssuer(chosen attest.AnySigner) (Issuer, error) {
	if chosen != nil {
		return l.IssuerFor(chosen)
	}
	if issuer, err := l.IssuerFor(l.Keys.Current); err == nil {
		return issuer, nil
	}
	for _, signer := range AgentSigners() {
		if issuer, err := l.IssuerFor(signer); err == nil {
			return issuer, nil
		}
	}
	return Issuer{}, errors.New("approval takes the key of a listed approver; name yours with --key FILE, or add it to ssh-agent")
}
