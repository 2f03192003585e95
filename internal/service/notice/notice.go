// Package notice tells people that something is held or decided, by webhook and
// on the desktop. A notice is a courtesy: one that fails changes nothing.
package notice

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// Version is the version of a webhook's body.
const Version = 1

// A Notice is one change of state that a person wants to hear of.
type Notice struct {
	Title  string
	Lines  []string
	Link   string // to its review page, if the settings say where those are
	Action display.Summary
}

// Of returns the notice for a record that has just changed state, or nil if the
// change needs none, or the settings have nowhere to send it.
func Of(r *ledger.Record, all *config.Config) *Notice {
	settings := all.Notices
	switch {
	case r.State == ledger.Admitted, r.State == ledger.Stale,
		r.State == ledger.Released && len(r.Approvers) == 0,
		r.State == ledger.Held && r.Verdict == facts.Allow && r.Group != "",
		settings.Webhook == "" && !forDesktop(r.State, settings):
		return nil
	}
	n := &Notice{Title: fmt.Sprintf("git-escrow: %s is %s", r.Short(), r.State), Action: display.Summaries([]*ledger.Record{r})[0]}
	n.Lines = []string{text.Line(r.Actor.Name) + ": " + display.What(r)}
	if r.State == ledger.Held || r.State == ledger.Denied {
		for _, f := range r.Findings[:min(3, len(r.Findings))] {
			n.Lines = append(n.Lines, f.String())
		}
	}
	if why := r.Error + r.Reason; why != "" {
		n.Lines = append(n.Lines, text.Line(why))
	}
	if r.State == ledger.Released {
		n.Lines = append(n.Lines, text.Line("approved by "+strings.Join(r.Approvers, " and ")))
	} else if r.IsOpen() {
		n.Lines = append(n.Lines, "git escrow show "+r.Short())
	}
	n.Link = all.Review.Link(r.ID)
	if r.State == ledger.Held && len(r.Signed) > 0 {
		n.Title = text.Line(fmt.Sprintf("git-escrow: %s is approved by %s, and needs more", r.Short(), strings.Join(r.Signed, " and ")))
	}
	const most = 100
	n.Action.Findings = n.Action.Findings[:min(most, len(n.Action.Findings))]
	return n
}

// Send delivers a notice. It may take a minute, so nothing should wait for it.
func (n *Notice) Send(ctx context.Context, settings config.Notices, key attest.Signer) error {
	var faults []error
	if forDesktop(n.Action.State, settings) {
		faults = append(faults, n.showOnDesktop(ctx))
	}
	if settings.Webhook != "" {
		faults = append(faults, n.post(ctx, settings, key))
	}
	return errors.Join(faults...)
}

// markup escapes what Slack and desktop notices read as markup.
var markup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
