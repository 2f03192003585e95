package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/shadowremote"
)

func passIssueCommand() *cli.Command {
	return &cli.Command{
		Name:      "issue",
		Usage:     "approve one push of known commits, ahead of time",
		ArgsUsage: "BASE..TIP",
		Description: "Run it in a checkout. The push of TIP to that ref of that remote then lands at once, one time.\n" +
			"Any other push is judged as usual, and so is this one after the ref has moved or the pass has expired.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "ref", Usage: "the branch, tag or full `REF` that the push moves"},
			&cli.StringFlag{Name: "remote", Value: "origin", Usage: "the remote `NAME` that it goes to"},
			&cli.StringFlag{Name: "ttl", Value: "1h", Usage: "the pass is good for `DURATION`, such as 12h or 2d"},
			&cli.StringFlag{Name: "agent", Usage: "only the agent `NAME` may use it"},
			yesFlag, signingKeyFlag,
		},
		Action: runPassIssue,
	}
}

func runPassIssue(c *cli.Context) error {
	switch err := wantArgs(c, 1, 1); {
	case err != nil:
		return err
	case c.String("ref") == "":
		return usagef(c, "pass issue needs --ref")
	}
	ttl, err := ageFlag(c, "ttl")
	if err != nil {
		return err
	}
	signer, err := chosenSigner(c)
	if err != nil {
		return err
	}
	checkout, err := git.Here(c.Context)
	if err != nil {
		return err
	}
	base, tip, err := resolveRange(c, checkout.Repo(), c.Args().First())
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
	proposal, err := stageAhead(c, b, checkout, tip)
	if err != nil {
		return err
	}
	defer b.Stages().Drop(c.Context, proposal.Stage)
	r, in, err := b.Rehearse(c.Context, shadowremote.DoorOf(b), proposal)
	if err != nil {
		return err
	}
	if err := shadowremote.CheckWithinRange(c.Context, checkout.Repo(), in, base, tip, c.Args().First()); err != nil {
		return err
	}
	if r.Verdict == facts.Deny {
		for _, f := range r.Findings {
			say("  %s", f)
		}
		return exitError{status: exitDenied, err: fmt.Errorf("the policy denies that push, and a denial cannot be approved")}
	}
	err = confirm(c, fmt.Sprintf("Approve one %s?", display.What(r)), func() error {
		return paged(func(p *display.Printer) error { return p.Rehearsal(c.Context, b, r, in) })
	})
	if err != nil {
		return err
	}
	p, err := b.IssueAhead(c.Context, r, issuer, ttl)
	if err == nil {
		fmt.Printf("issued pass %.8s: %s at %s, once, until %s\n", p.Nonce, display.What(r), text.Short(r.Content), p.Expiry().Local().Format(time.DateTime))
	}
	return err
}

func stageAhead(c *cli.Context, b *boundary.Boundary, checkout *git.Checkout, tip string) (boundary.Proposal, error) {
	url, err := checkout.PushURL(c.Context, c.String("remote"))
	if err != nil {
		return boundary.Proposal{}, err
	}
	session := shadowremote.Session{Actor: approvers.AnyActor, Name: c.String("remote"), URL: url, Checkout: checkout}
	if agent := c.String("agent"); agent != "" {
		session.Actor.Name = agent
	}
	ref, err := fullRef(c, checkout.Repo(), c.String("ref"))
	if err != nil {
		return boundary.Proposal{}, err
	}
	// What a push of an annotated tag sends is the tag, and not its commit.
	if _, name, _ := strings.Cut(c.Args().First(), ".."); strings.HasPrefix(ref, "refs/tags/") && name != "" {
		if tip, err = checkout.Repo().Resolve(c.Context, name); err != nil {
			return boundary.Proposal{}, err
		}
	}
	return shadowremote.DoorOf(b).StageFrom(c.Context, session, ref, tip)
}

// fullRef takes a short name for a branch, unless the checkout has only a tag of that name.
func fullRef(c *cli.Context, repo *git.Repo, name string) (string, error) {
	if strings.HasPrefix(name, "refs/") {
		return name, nil
	}
	branch, tag := "refs/heads/"+name, "refs/tags/"+name
	refs, err := repo.Refs(c.Context, branch, tag)
	if refs[branch] == "" && refs[tag] != "" {
		return tag, err
	}
	return branch, err
}
