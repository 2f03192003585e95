package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/handover"
	"example.com/git-escrow/internal/text"
)

// A run is one call of a hook, and what it has to say.
type run struct {
	call   handover.Call
	home   config.Home
	env    environment
	gitDir string

	b           *boundary.Boundary // nil if it could not be opened
	actor       facts.Actor
	doubt       error // why the pusher, who may be a person, counts as an agent
	lenient     bool  // nothing of this push is to be refused
	stateless   bool
	hasSettings bool // those of b were read from a file

	lines   []string
	refused bool
}

func newRun(home config.Home, call handover.Call) *run {
	r := &run{call: call, home: home, env: newEnvironment(call.Env), lenient: call.Audit}
	if r.gitDir = r.env["GIT_DIR"]; !filepath.IsAbs(r.gitDir) {
		r.gitDir = filepath.Join(call.Dir, r.gitDir)
	}
	if dir, err := realPath(r.gitDir); err == nil {
		r.gitDir = dir
	}
	return r
}

func (r *run) sayf(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

func (r *run) reply() handover.Reply {
	f, _ := forgeNamed(r.call.Forge)
	reply := handover.Reply{Refuse: r.refused}
	if r.doubt != nil && len(r.lines) > 0 {
		r.sayf("escrow: this SSH key may be a deploy key, so it gets an agent's rules; a person can push over HTTPS; for the admin: %s", secrets.Redact(r.doubt.Error()))
	}
	for _, line := range r.lines {
		if r.refused {
			line = f.prefix + line
		}
		reply.Text += text.Line(line) + "\n"
	}
	return reply
}

// recorded marks an error that the boundary has put in the log.
type recorded struct{ error }

func (e recorded) Unwrap() error { return e.error }

// fail ends a hook that could not do its work.
func (r *run) fail(ctx context.Context, cause error) handover.Reply {
	why := secrets.Redact(strings.ReplaceAll(cause.Error(), "\n", "; "))
	entry := ledger.Entry{Event: ledger.Refused, Kind: facts.KindPush, Actor: r.actor.Name, Repo: text.Raw(r.gitDir), Reason: why}
	switch {
	case r.call.Hook == postReceive:
		entry.Event = eventUnattested
		r.sayf("escrow: the push has landed, and is not attested yet; the next \"git escrow status\" on the server does that")
		r.sayf("escrow: for the admin: %s", why)
	case r.lenient || r.b == nil && config.AsksForAudit(r.home):
		entry.Event = eventUnjudged
		r.sayf("escrow: this push goes through unjudged; if escrow were enforcing, it would be refused: %s", why)
	case isPushers(cause):
		r.refused = true
		r.sayf("escrow: refused, and nothing has landed: %s", why)
	default:
		r.refused = true
		r.sayf("escrow: this push could not be judged, so nothing has landed; your commits are safe in your clone: tell the admin, and push again")
		r.sayf("escrow: for the admin: %s", why)
		if !r.stateless {
			r.sayf("escrow: for the admin: \"git escrow hook status\" checks the gate; until it is mended, \"git escrow hook install --audit\" lets pushes through, on record")
		}
	}
	if !r.stateless && isGitDir(r.gitDir) {
		r.keep(ctx, entry, cause)
	}
	return r.reply()
}

// isPushers reports whether an error lies in the push, and not in the gate.
func isPushers(cause error) bool {
	return errors.As(cause, &refusal{}) || errors.As(cause, new(*config.LimitError))
}

// keep puts a fault on record. One of the gate's own goes to the journal, where
// the admin finds it even if the ledger is the cause.
func (r *run) keep(ctx context.Context, e ledger.Entry, cause error) {
	if isPushers(cause) && (r.refused && errors.As(cause, &recorded{}) || r.b.Store().Note(ctx, e) == nil) {
		return
	}
	if err := journalIn(r.gitDir).append(e); err != nil {
		r.sayf("escrow: for the admin: %v", err)
	}
}

// stopped explains a unit that was not admitted.
func (r *run) stopped(p *push, unit []*ledger.Record) {
	r.refused = !r.lenient
	worst := facts.Hold
	if slices.ContainsFunc(unit, func(record *ledger.Record) bool { return record.Verdict == facts.Deny }) {
		worst = facts.Deny
	}
	deciding := slices.DeleteFunc(slices.Clone(unit), func(record *ledger.Record) bool { return record.Verdict != worst })
	if len(deciding) == 0 {
		deciding = unit
	}
	const most = 5
	var approvers []string
	for _, record := range deciding[:min(len(deciding), most)] {
		place := p.name
		if len(unit) > 1 {
			place = fmt.Sprintf("%s of %s", record.Target, p.name)
		}
		lines := display.Explain(record, place)
		if record.State == ledger.Held {
			lines = lines[:len(lines)-1] // a forge has its own next step
		}
		if link := r.b.Settings().Review.Link(record.ID); link != "" {
			lines = append(lines, "review page: "+link)
		}
		r.lines, approvers = append(r.lines, lines...), append(approvers, r.b.Approvers().Eligible(record)...)
	}
	if len(unit) > 1 {
		r.sayf("the %d refs of this push land together or not at all", len(unit))
	}
	if first := deciding[0]; first.State == ledger.Held {
		slices.Sort(approvers)
		r.nextStep(p, first, slices.Compact(approvers))
	} else if p.foreign && !p.actor.Agent && slices.Contains(ledger.RulesOf(first.Findings), "secret") {
		r.sayf("if this is an old history and its secrets have been replaced, an approver runs on the server: git escrow import %s", first.Short())
	}
}

func (r *run) nextStep(p *push, held *ledger.Record, approvers []string) {
	who := "the admin"
	if len(approvers) > 0 {
		who = "an approver (" + strings.Join(approvers, ", ") + ")"
	}
	ask := fmt.Sprintf("%s runs on the server: git escrow approve %s", who, held.Short())
	if (door{b: r.b}).canLand(held, detail{Maker: p.made}) {
		r.sayf("it lands by itself once %s", ask)
		return
	}
	r.sayf("first %s", ask)
	r.sayf("then %s again, and it goes through once", cmp.Or(map[author]string{byEditor: "make the same edit", byMerge: "do the same"}[p.made], "make the same push"))
}

// warn tells the pusher what enforcing would have done.
func (r *run) warn(ref string, decision facts.Decision) {
	if decision.Verdict != facts.Allow {
		r.sayf("escrow: a warning only: if escrow were enforcing, this push to %s would be %s", ref, outcome(decision.Verdict))
		r.lines = append(r.lines, listFindings(decision.Findings)...)
	}
}

func outcome(verdict facts.Verdict) string {
	if verdict == facts.Hold {
		return "held"
	}
	return "denied"
}

func listFindings(findings []facts.Finding) (lines []string) {
	const most = 10
	var advice []string
	for _, f := range findings[:min(len(findings), most)] {
		if lines = append(lines, "  "+f.String()); f.Next != "" && !slices.Contains(advice, f.Next) {
			advice = append(advice, f.Next)
		}
	}
	if len(findings) > most {
		lines = append(lines, fmt.Sprintf("  and %d more", len(findings)-most))
	}
	return append(lines, advice...)
}
