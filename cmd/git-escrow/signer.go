package main

import (
	"cmp"
	"fmt"
	"os"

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
	Usage: "sign with the key in `FILE` (PEM or SSH); a public key means that ssh-agent has the private one",
}

// chosenSigner returns the key that --key names, else the one that "hook install"
// made for root, else nil.
// Call it before open, which may give up the right to read the file.
func chosenSigner(c *cli.Context) (attest.AnySigner, error) {
	home, _ := config.FindHome()
	path := cmp.Or(c.String(signingKeyFlag.Name), hooks.ApproverKey(home))
	return approvers.OpenSigner(path, func() []byte {
		if !isTerminal(os.Stdin) {
			return nil
		}
		fmt.Fprintf(os.Stderr, "Passphrase for %s: ", text.Line(path))
		passphrase, _ := term.ReadPassword(int(os.Stdin.Fd()))
		fmt.Fprintln(os.Stderr)
		return append([]byte{}, passphrase...)
	})
}

// asApprover opens the boundary in the given way, and runs a command as the person who signs.
func asApprover(c *cli.Context, open func(*cli.Context) (*boundary.Boundary, error), do func(*cli.Context, *boundary.Boundary, approvers.Issuer) error) error {
	signer, err := chosenSigner(c)
	if err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	issuer, err := b.Approvers().FindIssuer(signer)
	if err != nil {
		return err
	}
	return do(c, b, issuer)
}
