package main

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
)

var rememberFlag = &cli.StringFlag{
	Name: "remember", Usage: "let the same method and path, or reads from the same host, pass from now on in this `task|checkout`",
}

func rememberedFor(c *cli.Context) approvers.Span { return approvers.Span(c.String(rememberFlag.Name)) }

// checkRemember refuses --remember before anything is approved, if it would do nothing.
func checkRemember(c *cli.Context, subjects []subject) error {
	waits := func(r *ledger.Record) bool { return r.IsOpen() }
	switch span := rememberedFor(c); {
	case !c.IsSet(rememberFlag.Name):
		return nil
	case span != approvers.ForTask && span != approvers.ForCheckout:
		return usagef(c, "--remember takes task or checkout, not %q", span)
	case amends(c) || c.IsSet(serverFlag.Name):
		return usagef(c, "--remember is for a request that waits on this machine, so it goes with no option for files or a server")
	}
	var records []*ledger.Record
	for _, s := range subjects {
		records = append(records, s.records...)
	}
	if slices.ContainsFunc(records, waits) && len(boundary.Scopes(records)) == 0 {
		return errors.New("nothing here can be remembered: only a request can, that waits as a plain write or for its host; approve it without --remember")
	}
	return nil
}
