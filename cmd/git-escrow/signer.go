package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/text"
)

var signingKeyFlag = &cli.StringFlag{
	Name: "key", EnvVars: []string{"ESCROW_APPROVER_KEY"}, TakesFile: true,
	Usage: "sign with the Ed25519 key in `FILE` (PEM or SSH); a public key means that ssh-agent has the private one",
}

// chosenSigner returns the key that --key names, else the one that "hook install"
// made for root, else nil.
// Call it before open, which may give up the right to read the file.
func chosenSigner(c *cli.Context) (attest.Signer, error) {
	if os.Getenv("ESCROW_TASK") != "" {
		return nil, errors.New("an agent never approves; a person runs this outside the task")
	}
	path := c.String(signingKeyFlag.Name)
	if path == "" {
		// Only for a forge's state: on a laptop the local key approves.
		home, _ := config.FindHome()
		if _, err := os.Stat(approverKeyFile()); err != nil || !hooks.Installed(home) {
			return nil, nil
		}
		path = approverKeyFile()
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key: %w", err)
	}
	if public, err := attest.ParsePublicKeys(file); err == nil {
		inAgent := agentSigners()
		if i := slices.IndexFunc(inAgent, func(s attest.Signer) bool { return s.Public() == public[0] }); i >= 0 {
			return inAgent[i], nil
		}
		return nil, fmt.Errorf("%s is a public key, and ssh-agent lacks its private half; add that with ssh-add, or name its file", path)
	}
	key, err := attest.ParseKey(file, nil)
	if errors.Is(err, attest.ErrPassphrase) && isTerminal(os.Stdin) {
		fmt.Fprintf(os.Stderr, "Passphrase for %s: ", text.Line(path))
		passphrase, _ := term.ReadPassword(int(os.Stdin.Fd()))
		fmt.Fprintln(os.Stderr)
		key, err = attest.ParseKey(file, append([]byte{}, passphrase...))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot sign with %s: %w", path, err)
	}
	return key, nil
}

// agentSigners returns ssh-agent's Ed25519 keys, if there is one to ask. The
// connection lasts as long as the command.
func agentSigners() []attest.Signer {
	conn, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil
	}
	signers, _ := attest.AgentSigners(conn)
	return signers
}

// findIssuer returns the approver who signs: with the chosen key, else the local
// one, else the first key of ssh-agent that the operator has listed.
func findIssuer(b *boundary.Boundary, chosen attest.Signer) (approvers.Issuer, error) {
	if chosen != nil {
		return b.Approvers().IssuerFor(chosen)
	}
	if issuer, err := b.Approvers().IssuerFor(b.Approvers().Keys.Current); err == nil {
		return issuer, nil
	}
	for _, signer := range agentSigners() {
		if issuer, err := b.Approvers().IssuerFor(signer); err == nil {
			return issuer, nil
		}
	}
	return approvers.Issuer{}, errors.New("approval takes the key of a listed approver; name yours with --key FILE, or add it to ssh-agent")
}
