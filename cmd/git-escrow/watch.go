package main

import (
	"errors"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/task"
	"example.com/git-escrow/internal/task/prompt"
	"example.com/git-escrow/internal/task/terminal"
)

func watchCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "watch",
		Usage:       "show each action as it is held, and approve or discard it with a key",
		Description: "It is the prompt that " + terminal.PromptKey + " opens in a task, for every task and repository. It rings the bell for each new hold.",
		Flags:       []cli.Flag{signingKeyFlag},
		Action:      runWatch,
	}}
}

func runWatch(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	if !terminal.Interactive() {
		return errors.New("watch needs a terminal; a script can use \"git escrow status --json\"")
	}
	signer, err := chosenSigner(c)
	if err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	return terminal.Alone(c.Context, prompt.Prompt{Boundary: b, Answers: answers(b, func() (attest.AnySigner, error) { return signer, nil })}.Run)
}

// answers lists what the prompt offers.
func answers(b *boundary.Boundary, chosen func() (attest.AnySigner, error)) []prompt.Answer {
	issuer := func() (approvers.Issuer, error) {
		signer, err := chosen()
		if err != nil {
			return approvers.Issuer{}, err
		}
		return b.Approvers().FindIssuer(signer)
	}
	return []prompt.Answer{prompt.Approve(b, issuer), prompt.Remember(b, issuer, "r", approvers.ForTask), prompt.Remember(b, issuer, "a", approvers.ForCheckout), prompt.Discard(b)}
}

const usualWait, longestWait = 90 * time.Second, 24 * time.Hour

var waitFlag = &cli.StringFlag{
	Name: "wait", Usage: "keep a held push or request waiting for a decision for `DURATION`", DefaultText: "90s on a terminal, else 0",
}

// attended fills in the options that depend on who is there.
func attended(c *cli.Context, b *boundary.Boundary, o *task.Options) (err error) {
	if c.IsSet(waitFlag.Name) {
		o.Wait, err = time.ParseDuration(c.String(waitFlag.Name))
	} else if terminal.Interactive() && !o.Atomic {
		o.Wait = usualWait
	}
	switch {
	case err != nil || o.Wait < 0 || o.Wait > longestWait:
		return usagef(c, "--wait needs a duration from 0 to 24h, as in --wait 5m")
	case o.Atomic && o.Wait > 0:
		return usagef(c, "--atomic releases nothing before the end, so there is nothing to --wait for; choose one")
	case c.Bool("editor") && isTerminal(os.Stdin):
		return usagef(c, "--editor is for the command that an editor starts; on a terminal, leave it out")
	case o.Box == nil && c.Bool("editor"):
		return usagef(c, "--editor keeps the task from acting through the editor, which needs a sandbox; leave out --no-sandbox")
	}
	o.InPlace = o.InPlace || o.Editor != nil && o.Box != nil && o.Resume == "" && !o.Atomic && !o.Review && !c.Bool("staged")
	o.Answers = answers(b, func() (attest.AnySigner, error) {
		return approvers.OpenSigner(os.Getenv(signingKeyFlag.EnvVars[0]), func() []byte { return nil })
	})
	return nil
}
