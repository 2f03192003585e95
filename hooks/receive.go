package hooks

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/handover"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

// Receive runs pre-receive or post-receive in this process, which should then end.
// Whatever goes wrong refuses the push, except in audit mode.
func Receive(ctx context.Context, home config.Home, call handover.Call) handover.Reply {
	if call.Hook == preReceive {
		go policies.Prepare() // while the ledger opens and git reads
	}
	b, err := openExisting(ctx, home)
	if err != nil {
		return newRun(home, call).fail(ctx, err)
	}
	reply := answer(ctx, b, call, exists(home.File()))
	if call.Hook == preReceive && !reply.Refuse {
		_ = b.Leave() // to post-receive
	} else {
		_ = b.Close()
	}
	return reply
}

// Probe checks that a hook could judge a push now, and returns what tells Status so.
func Probe(ctx context.Context, home config.Home, hook string) (string, error) {
	if hook == prePush {
		return probeAnswer, nil
	}
	b, err := openExisting(ctx, home)
	if err != nil {
		return "", err
	}
	defer b.Close()
	if hook == postReceive {
		return probeAnswer, journalOf(home).drain(ctx, b.Store())
	}
	_, tooOld := git.CheckVersion(ctx)
	_, badKey := b.Approvers().TrustedAtForge(ctx)
	stage, _, unwritable := b.Stages().New()
	b.Stages().Drop(ctx, stage)
	locked := b.Store().Edit(ctx, func(*ledger.Edit) error { return nil })
	return probeAnswer, cmp.Or(tooOld, badKey, unwritable, locked, b.Policy().Compile(ctx))
}

// openExisting opens the boundary, and makes no new state: that would quietly
// start over with another key, and with no approvers and no agents.
func openExisting(ctx context.Context, home config.Home) (*boundary.Boundary, error) {
	if err := checkHome(home); err != nil {
		return nil, err
	}
	b, err := boundary.Open(ctx, home)
	if err == nil {
		b.Register(NewDoor(b))
	}
	return b, err
}

func checkHome(home config.Home) error {
	for _, path := range []string{home.KeyFile(), home.Config} {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("cannot use the state folder: %w; put it back, readable by %s, or run \"git escrow ledger restore\" on a backup, or \"git escrow hook install\" to start anew", err, userName(os.Getuid()))
		}
	}
	return nil
}

// answer runs a hook with an open boundary.
func answer(ctx context.Context, b *boundary.Boundary, call handover.Call, hasSettings bool) handover.Reply {
	r := newRun(b.Home(), call)
	r.b, r.hasSettings = b, hasSettings
	p, err := r.read(ctx)
	switch {
	case err != nil:
	case call.Hook == postReceive:
		err = r.confirm(ctx, p)
	default:
		if err = r.judge(ctx, p); err == nil && !r.refused && keepsFiles(p.forge.name) {
			err = p.judged.save(p.repo.Dir)
		}
	}
	if err != nil {
		return r.fail(ctx, err)
	}
	// What cannot be moved now stays in its file for the next push.
	_, _ = journalOf(b.Home()).drain(ctx, b.Store()), journalIn(r.gitDir).drain(ctx, b.Store())
	return r.reply()
}

// read makes a push of the call.
func (r *run) read(ctx context.Context) (*push, error) {
	settings := r.b.Settings()
	f, err := forgeNamed(r.call.Forge)
	if err != nil {
		return nil, err
	}
	r.actor, r.doubt = f.actor(ctx, r.env, r.call.UID, settings.Forge)
	audits := r.call.Audit || settings.Forge.Audits()
	r.lenient = audits || settings.Forge.WarnsPeople() && !r.actor.Agent
	switch {
	case !isGitDir(r.gitDir):
		return nil, fmt.Errorf("%s is not a repository; this command is for git to run, as a hook", text.Line(r.gitDir))
	case r.env["GIT_NAMESPACE"] != "":
		return nil, errors.New("the push is to a git namespace, which escrow does not judge; serve the repository without GIT_NAMESPACE")
	}
	if !r.stateless && f.name != "bare" && !r.lenient && !r.hasSettings {
		// The install made one, and by the defaults every agent would pass for a person.
		return nil, fmt.Errorf("%s is missing; put it back, or run \"git escrow hook install\" with each --agent again", r.home.File())
	}
	p := &push{
		b: r.b, forge: f, repo: git.At(r.gitDir), name: f.repoName(r.env, r.gitDir), actor: r.actor, made: f.madeBy(r.env), audits: audits,
		id: text.Raw(git.RepoName(f.location(r.env, r.gitDir, settings.Forge))),
	}
	p.quarantine = p.repo.Quarantine(r.call.Dir, r.env["GIT_OBJECT_DIRECTORY"], r.env["GIT_ALTERNATE_OBJECT_DIRECTORIES"])
	updates, err := parseUpdates(r.call.Input, settings.Limits.PushRefs)
	if p.sort(updates); err == nil && r.actor.Agent { // no rule asks for a person's options, so they stay off the record
		p.options, err = parseOptions(r.env)
	}
	return p, err
}

// check does what every pre-receive does before the policy is asked.
func (p *push) check(ctx context.Context) error {
	if len(p.updates)+len(p.chains) == 0 {
		return nil
	}
	if err := p.checkClaims(ctx); err != nil {
		return err
	}
	return p.checkChains(ctx)
}

// judge is pre-receive.
func (r *run) judge(ctx context.Context, p *push) error {
	if err := p.recognize(ctx); err != nil {
		return err
	}
	p.logAtStart, _ = r.b.Ledger().Checkpoint(ctx) // without it, the refs are only read once more
	if err := p.check(ctx); err != nil || len(p.updates) == 0 {
		return err
	}
	if landing, err := p.isLanding(ctx); landing || err != nil {
		return err
	}
	if err := checkSize(p.quarantine, r.b.Settings().Limits.PushSize); err != nil {
		return err
	}
	stage := strings.ToLower(rand.Text())
	defer func() {
		if r.isMade(stage) {
			r.b.Stages().Drop(ctx, stage)
		}
	}()
	unit, err := p.proposals(ctx, stage)
	if err != nil {
		return err
	}
	if r.lenient {
		if observed, err := r.observe(ctx, p, unit); observed || err != nil {
			return err
		}
	}
	p.fill = sync.OnceValue(func() error { return p.keepObjects(ctx, filepath.Join(r.b.Stages().Root(), stage, "objects")) })
	records, err := r.b.Propose(ctx, p.door(), unit...)
	if err != nil {
		return recorded{err}
	}
	for _, record := range records {
		if record.State != ledger.Admitted {
			r.stopped(p, records)
			break
		}
		r.lines = append(r.lines, display.ExplainDeferral(record)...)
	}
	return nil
}

// isMade reports whether a stage has a folder. That of an allowed push never does.
func (r *run) isMade(stage string) bool { return exists(filepath.Join(r.b.Stages().Root(), stage)) }

// observe logs what would have become of a push, and stops nothing. Outside
// audit mode it leaves a push that the policy allows to be admitted and attested.
func (r *run) observe(ctx context.Context, p *push, unit []boundary.Proposal) (observed bool, err error) {
	observed = p.audits
	for _, u := range p.updates {
		if !observed {
			_, decision, err := p.foresee(ctx, u)
			if err != nil {
				return false, err
			}
			observed = decision.Verdict != facts.Allow
		}
	}
	for i := 0; observed && i < len(unit); i++ {
		record, err := r.b.Observe(ctx, p.door(), unit[i])
		if err != nil {
			return false, err
		}
		r.warn(string(record.Target), record.Decision)
	}
	return observed, nil
}

// foresee judges an update with no side effect.
func (p *push) foresee(ctx context.Context, u git.RefUpdate) (*boundary.Prepared, facts.Decision, error) {
	d, err := p.describe(ctx, p.quarantined(), u)
	if err != nil {
		return nil, facts.Decision{}, err
	}
	d.Input.Actor, d.Input.Repository = p.actor, p.id
	decision, err := p.b.Judge(ctx, &d.Input, d.RepoPolicy)
	return d, decision, err
}

// confirm is post-receive.
func (r *run) confirm(ctx context.Context, p *push) (err error) {
	p.landed = true
	if landing, err := p.isLanding(ctx); landing || err != nil {
		return err
	}
	if err := p.addPullRequests(ctx); err != nil {
		return err
	}
	stages := map[string]bool{}
	for _, u := range p.updates {
		record, failed := p.admitted(ctx, u)
		if record == nil && failed == nil {
			record, failed = p.takenForLost(ctx, u)
		}
		if record != nil {
			failed = r.b.Confirm(ctx, p.door(), record.ID)
			stages[record.Stage] = true
		}
		err = errors.Join(err, failed)
		_ = r.b.EndLosers(ctx, p.door(), p.id, text.Raw(u.Ref)) // or recovery does
	}
	for stage := range stages {
		if r.isMade(stage) {
			_ = r.b.Stages().Remove(ctx, stage) // the repository has the objects now; what stays is left to gc
		}
	}
	return err
}

var unconfirmed = []ledger.State{ledger.Admitted, ledger.Unknown, ledger.Failed}

// admitted returns the record that admitted an update, the pusher's own if
// there are several, or nil.
func (p *push) admitted(ctx context.Context, u git.RefUpdate) (found *ledger.Record, err error) {
	records, err := p.b.Ledger().Records(ctx, ledger.Filter{States: unconfirmed, Door: doorName, Repo: p.id, Target: text.Raw(u.Ref)})
	for _, r := range records {
		if p.actor.Agent && !slices.Equal(r.With, p.options) {
			continue
		}
		if det, err := detailOf(r); err == nil && det.update(r) == u && (found == nil || found.Actor != p.actor) {
			found = r
		}
	}
	return found, err
}

// addPullRequests counts an admitted push to refs/for/ as landed when the forge
// reports the pull request's ref that it made of it.
func (p *push) addPullRequests(ctx context.Context) error {
	if len(p.internal) == 0 {
		return nil
	}
	records, err := p.b.Ledger().Records(ctx, ledger.Filter{States: unconfirmed, Door: doorName, Repo: p.id, Actor: p.actor.Name})
	for _, r := range records {
		for _, u := range p.internal {
			if strings.HasPrefix(string(r.Target), "refs/for/") && r.Content == u.New {
				p.updates = append(p.updates, git.RefUpdate{Ref: string(r.Target), Old: r.From, New: u.New})
			}
		}
	}
	return err
}
