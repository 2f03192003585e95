package hooks

import (
	"context"
	"fmt"
	"os"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/handover"
	"example.com/git-escrow/internal/text"
)

var noHome = config.HomeAt("/nonexistent")

// ReceiveStateless is pre-receive for a forge whose hooks have no lasting files.
// It writes nothing, so it cannot hold a push: what would be held is refused,
// unless a key of forge.trusted_keys attests its approval. An empty home means
// the default settings.
func ReceiveStateless(ctx context.Context, home config.Home, call handover.Call) handover.Reply {
	if home == (config.Home{}) {
		home = noHome
	}
	r := newRun(home, call)
	r.stateless = true
	if err := r.judgeStateless(ctx); err != nil {
		return r.fail(ctx, err)
	}
	return r.reply()
}

func (r *run) judgeStateless(ctx context.Context) (err error) {
	if _, err := os.Stat(r.home.Config); err != nil && r.home != noHome {
		return fmt.Errorf("cannot read the settings: %w", err)
	}
	if r.b, err = boundary.OpenStateless(r.home); err != nil {
		return err
	}
	p, err := r.read(ctx)
	if err != nil {
		return err
	}
	p.stateless = true
	if err := p.check(ctx); err != nil {
		return err
	}
	for _, u := range p.updates {
		if err := r.judgeUpdate(ctx, p, u); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) judgeUpdate(ctx context.Context, p *push, u git.RefUpdate) error {
	prepared, decision, err := p.foresee(ctx, u)
	if err != nil || decision.Verdict == facts.Allow {
		return err
	}
	action := ledger.Action{Kind: facts.KindPush, Actor: p.actor, Repo: p.id, Target: text.Raw(u.Ref)}
	if decision.Verdict == facts.Hold {
		found, err := prepared.Earlier(ctx)
		if err != nil {
			return err
		}
		carried, err := found.Carry(ctx, r.b.Approvers(), action, &prepared.Input, decision.Findings)
		if err != nil || carried.Enough(r.b.Approvers(), decision) {
			return err
		}
	}
	ref := string(prepared.Input.Update.Ref)
	if r.lenient {
		r.warn(ref, decision)
		return nil
	}
	r.refused = true
	if decision.Verdict == facts.Deny {
		r.sayf("escrow: the push to %s is denied; nothing has reached %s", ref, p.name)
		r.lines = append(r.lines, listFindings(decision.Findings)...)
		return nil
	}
	r.sayf("escrow: the push to %s needs approval; nothing has reached %s", ref, p.name)
	r.lines = append(r.lines, listFindings(decision.Findings)...)
	r.sayf("this server keeps no holds: on a machine whose key it trusts, push with \"git escrow run -- git push\" and approve it there")
	if base := prepared.Input.Update.Base; !p.actor.Agent && base != "" && prepared.Input.Update.Type == "commit" && p.made == byPusher {
		r.sayf("or have someone there run \"git escrow attest %s..%s\", and push again", text.Short(base), text.Short(u.New))
	}
	return nil
}
