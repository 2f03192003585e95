package hooks

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// canLand reports whether escrow may push an update to the forge by itself. What
// was handed to the forge once is left to its pusher, since another hook may have
// refused it. A merge is left to the forge, which has a pull request to close.
func (d door) canLand(r *ledger.Record, det detail) bool {
	return d.b.Settings().Forge.PushURL != "" && det.Maker != byMerge && r.State != ledger.Admitted && r.State != ledger.Unknown
}

func landingLock(r *ledger.Record) string { return "landing " + r.ID }

// land pushes admitted updates through the forge, so that it hears of them. That
// runs our own hooks, which find the landing's locks taken and stand back.
func (d door) land(ctx context.Context, admitted []boundary.Admission) error {
	var updates []git.RefUpdate
	var locks []string
	for _, a := range admitted {
		det, err := detailOf(a.Record)
		if err != nil {
			return fmt.Errorf("%w: %w", boundary.ErrRefused, err)
		}
		updates, locks = append(updates, det.update(a.Record)), append(locks, landingLock(a.Record))
	}
	det, staged, err := d.open(ctx, admitted[0].Record)
	if err != nil {
		return fmt.Errorf("%w: %w", boundary.ErrRefused, err)
	}
	ctx, unlock, err := d.b.Store().Lock(ctx, locks...)
	if err != nil {
		return fmt.Errorf("%w: %w", boundary.ErrRefused, err)
	}
	defer unlock()
	if err := d.send(ctx, det, staged, updates, admitted[0].Record.With); errors.Is(err, boundary.ErrRefused) {
		// Its pusher may have rights that push_url lacks, as in a fork of their own.
		return fmt.Errorf("%w, so it waits for its pusher: %w", boundary.ErrLeftToPusher, err)
	} else if err != nil {
		return err
	}
	for _, a := range admitted {
		err = errors.Join(err, d.attest(ctx, det.repo(), a))
	}
	return err
}

func (d door) send(ctx context.Context, det detail, staged *git.Repo, updates []git.RefUpdate, options []string) error {
	address, name := d.b.Settings().Forge.PushURL, string(det.Name)
	if strings.Contains(address, "://") {
		name = (&url.URL{Path: name}).EscapedPath()
	}
	var forge git.Upstream
	forge.URL, forge.Login = git.SplitLogin(strings.ReplaceAll(address, "{repo}", name))
	var said []string
	rejections, err := forge.Push(ctx, staged, git.Push{Updates: updates, Options: options, Message: func(line string) { said = append(said, line) }})
	switch {
	case err != nil && (git.NeverReached(err) || errors.Is(err, git.ErrNoAtomic)):
		return fmt.Errorf("%w: %w; check forge.push_url", boundary.ErrRefused, err)
	case err != nil:
		return err
	case slices.ContainsFunc(rejections, func(r git.Rejection) bool { return r.Moved }):
		return fmt.Errorf("the forge has moved on: %w", boundary.ErrStale)
	case len(rejections) > 0:
		return fmt.Errorf("%w by the forge: %s", boundary.ErrRefused, text.Line(strings.Join(append(said, rejections[0].Reason), " ")))
	}
	// A wrong address could have taken the push somewhere else.
	if landed, err := hasLanded(ctx, det.repo(), updates[0]); err != nil || landed {
		return err
	}
	return fmt.Errorf("%w: forge.push_url took the push, and does not lead to %s; correct it", boundary.ErrRefused, text.Line(det.GitDir))
}

// isLanding reports whether the push is land's, with nothing added.
func (p *push) isLanding(ctx context.Context) (bool, error) {
	if p.b.Settings().Forge.PushURL == "" || len(p.updates) == 0 {
		return false, nil
	}
	for _, u := range p.updates {
		r, err := p.admitted(ctx, u)
		if r == nil || r.State != ledger.Admitted {
			return false, err
		}
		_, unlock, err := p.b.Store().TryLock(ctx, landingLock(r))
		if err == nil {
			unlock()
		}
		if !errors.Is(err, ledger.ErrBusy) {
			return false, err
		}
		judged, err := p.b.Ledger().Input(ctx, r.Input)
		if err != nil {
			return false, err
		}
		p.judged.add(judged.Commits, nil)
	}
	return true, nil
}

// Git moves a ref after pre-receive has ended, so several pushes from one commit
// can all be admitted, and no hook runs for those that then lose. The winner's
// post-receive ends their records. What is here covers the two edges of that.

// checkStillThere refuses an update whose ref has moved since the claims were
// checked: the winner's post-receive may be over. It starts no git unless the log has grown.
func (p *push) checkStillThere(ctx context.Context, u git.RefUpdate) error {
	if now, err := p.b.Ledger().Checkpoint(ctx); err != nil || now == p.logAtStart {
		return err
	}
	refs, err := p.repo.RefTable(ctx, u.Ref)
	if err != nil {
		return err
	}
	return checkClaim(u, refs)
}

// takenForLost returns the pusher's admission of an update that landed, but was
// overwritten so soon that it was taken for a loser. It returns nil if there is none.
func (p *push) takenForLost(ctx context.Context, u git.RefUpdate) (*ledger.Record, error) {
	records, err := p.b.Ledger().Records(ctx, ledger.Filter{
		States: []ledger.State{ledger.Stale}, Door: doorName, Repo: p.id, Target: text.Raw(u.Ref), Actor: p.actor.Name, Newest: true, Limit: 16,
	})
	for _, r := range records {
		if det, err := detailOf(r); err == nil && r.Receipt != "" && det.update(r) == u && slices.Equal(r.With, p.options) {
			return r, nil
		}
	}
	return nil, err
}
