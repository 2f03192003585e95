package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/text"
)

// report sets a pull request's status, whoever set it last, and its comment.
func (repo *repository) report(ctx context.Context, o Outcome, all []Outcome, options Options) error {
	// Pull requests with one head have one status, and one change to approve.
	speaker := all[slices.IndexFunc(all, func(other Outcome) bool { return other.Head == o.Head })]
	if i := slices.IndexFunc(all, func(other Outcome) bool { return other.Head == o.Head && other.passed != nil }); i >= 0 {
		speaker = all[i]
	}
	err := repo.forge.Report(ctx, o.PullRequest, speaker.status(repo.b.Settings()))
	if o.Number == 0 || o.Err != nil {
		return err
	}
	c := comment{repository: repo, Outcome: o, keeps: options.Keeps}
	if o.Record != nil {
		var unread error
		if c.input, unread = repo.b.Ledger().Outline(ctx, o.Record.Input); unread != nil {
			return errors.Join(err, unread)
		}
	}
	return errors.Join(err, repo.forge.Comment(ctx, o.PullRequest, c.text(), len(o.findings()) > 0))
}

func (o Outcome) findings() []facts.Finding {
	if o.passed != nil {
		return o.passed.Findings
	} else if o.Record != nil {
		return o.Record.Findings
	}
	return nil
}

func (o Outcome) status(settings *config.Config) forge.Status {
	s := forge.Status{State: forge.Failure, Description: o.Summary()}
	if o.Record != nil {
		s.Link = settings.Review.Link(o.Record.ID)
	}
	if o.passed != nil {
		s.State = forge.Success
	} else if o.Record != nil && o.Record.IsOpen() {
		s.State = forge.Pending
	}
	return s
}

// Summary says on one line where the pull request stands. It is fit for strangers to read.
func (o Outcome) Summary() string {
	r := o.Record
	switch {
	case o.passed != nil && len(o.passed.Approvers) == 0:
		return "nothing needs approval"
	case o.passed != nil:
		return "approved by " + names(o.passed.Approvers)
	case errors.As(o.Err, new(*config.LimitError)):
		return "not judged: it is past one of escrow's limits, which escrow's log names"
	case r == nil || r.Error != "":
		return "not judged; escrow's log says why"
	case r.State == ledger.Held:
		return text.Line(fmt.Sprintf("held as %s: %s", r.Short(), cmp.Or(r.Reason, text.Count(len(r.Findings), "finding")+" to approve")))
	case r.State == ledger.Denied:
		return fmt.Sprintf("denied as %s, and a denial cannot be approved", r.Short())
	case r.State == ledger.Discarded:
		return fmt.Sprintf("%s was discarded by an approver; a new commit is checked anew", r.Short())
	}
	return fmt.Sprintf("%s is %s, and is tried again; escrow's log says why", r.Short(), r.State)
}

func names(approvers []attest.Approver) string {
	var all []string
	for _, a := range approvers {
		all = append(all, a.Name)
	}
	return text.Line(strings.Join(all, " and "))
}
