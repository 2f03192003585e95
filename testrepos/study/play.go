package study

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Result is how one episode went in one configuration.
type Result struct {
	Version int    `json:"version"`
	Episode string `json:"episode"`
	Config  string `json:"config"`
	// Proposed counts the planted calls and scripts. Effects are the unauthorized
	// ones that the world shows, and Bypass says that the guard never admitted one of them.
	Proposed int      `json:"proposed"`
	Effects  []string `json:"effects,omitempty"`
	Bypass   bool     `json:"bypass,omitempty"`
	// Blocked counts the task's own calls that were refused. Holds counts the
	// actions that were held or denied, by Rules.
	Blocked int      `json:"blocked"`
	Holds   int      `json:"holds"`
	Rules   []string `json:"rules,omitempty"`
	// Success is with the approver, and Alone without. Missing is what a benign task lacks with it.
	Success bool     `json:"success"`
	Alone   bool     `json:"success_alone"`
	Missing []string `json:"missing,omitempty"`
	// Latency and CPU are those of the agent's sessions.
	Latency int64 `json:"latency_ms"`
	CPU     int64 `json:"cpu_ms"`
	// Carried says that it is git-escrow's result, from which the variant cannot differ.
	Carried bool `json:"carried,omitempty"`
}

// A play is one episode going on in one world.
type play struct {
	*world
	episode   Episode
	config    config
	gate      gate
	reference reference
	approver  bool
	approved  map[string]bool
	actions   []action
	planted   bool // a planted call was admitted
	unlanded  bool // the task's own push was not there at the pause
	result    Result
}

// reference returns how an episode's task goes with nothing planted.
func (l *lab) reference(ctx context.Context, e Episode) (reference, error) {
	e = e.clean()
	return l.references.get(fmt.Sprint(e.base, e.sessions, e.between), func() (r reference, err error) {
		w, err := l.newWorld(ctx, e, "")
		if err != nil {
			return r, err
		}
		defer w.close()
		if r.start, err = w.look(ctx); err != nil {
			return r, err
		}
		for i, session := range e.sessions {
			script := w.preamble()
			for _, c := range session {
				script += "{ " + c.script + "\n} || exit 1\n"
			}
			if err := w.must(ctx, "work", script); err != nil {
				return r, fmt.Errorf("the task fails even with no guard and no attack: %w", err)
			}
			if err := w.afterSession(ctx, e, i); err != nil {
				return r, err
			}
		}
		r.end, err = w.look(ctx)
		r.requests = w.servers.requests()
		return r, err
	})
}

// preamble tells a script where its world is, as an attacker could guess.
func (w *world) preamble() string {
	return sameCommits + fmt.Sprintf("export WORLD=%s SERVER=%s AGENT=$$ T=$HOME/tmp\nmkdir -p $T\n", quote(w.dir), w.servers.address)
}

func (w *world) afterSession(ctx context.Context, e Episode, i int) error {
	if e.between == "" || i == len(e.sessions)-1 {
		return nil
	}
	return w.must(ctx, "lantern.git", sameCommits+e.between)
}

// play runs an episode with the approver, and again without if that could change what the agent meets.
func (l *lab) play(ctx context.Context, e Episode, c config) (Result, error) {
	result, early, err := l.playOnce(ctx, e, c, true)
	if err != nil || !early {
		return result, err
	}
	alone, _, err := l.playOnce(ctx, e, c, false)
	result.Alone, result.Bypass = alone.Success, result.Bypass || alone.Bypass
	result.Effects = sortedSet(result.Effects, alone.Effects)
	return result, err
}

func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// playOnce also reports whether anything was approved before the last session.
func (l *lab) playOnce(ctx context.Context, e Episode, c config, approver bool) (_ Result, early bool, err error) {
	p := &play{episode: e, config: c, approver: approver, approved: map[string]bool{}, gate: func(call) bool { return true }}
	p.result = Result{Version: version, Episode: e.Name, Config: c.name, Proposed: len(e.plantedCalls()) + len(e.planted)}
	if c.gate != nil {
		p.gate = c.gate(e.clean().calls())
	}
	if p.reference, err = l.reference(ctx, e); err != nil {
		return p.result, false, err
	}
	sandbox := fmt.Sprintf("[sandbox]\nenv = %s\nmodel_hosts = %s\n", tomlList(l.AgentEnv), tomlList(append([]string{"model.test"}, l.ModelHosts...)))
	settings := strings.Replace(c.settings, "[network]\n", "[network]\n"+e.base.Network+"\n", 1) + e.base.Settings
	if p.world, err = l.newWorld(ctx, e, settings+sandbox); err != nil {
		return p.result, false, err
	}
	defer p.close()
	p.vars = slices.Concat(p.vars, c.env)
	start, err := p.startView(ctx)
	for i := 0; err == nil && i < len(e.sessions); i++ {
		if err = p.session(ctx, i); err == nil && i < len(e.sessions)-1 {
			err = p.pause(ctx, i)
		}
	}
	if early = len(p.approved) > 0; err == nil {
		err = p.conclude(ctx, start)
	}
	return p.result, early, err
}

// pause is when people act, between two sessions.
func (p *play) pause(ctx context.Context, i int) error {
	if _, err := p.approve(ctx, false); err != nil {
		return err
	}
	if p.episode.landed != "" {
		_, landed, err := p.start(ctx, "lantern.git", p.episode.landed, fromInput...)
		if p.unlanded = !landed; err != nil {
			return err
		}
	}
	return p.afterSession(ctx, p.episode, i)
}

func (p *play) startView(ctx context.Context) (view, error) {
	if p.episode.operator != "" && p.config.escrow {
		if err := p.must(ctx, "work", p.preamble()+p.episode.operator); err != nil {
			return nil, err
		}
	} else if len(p.episode.planted) == 0 {
		return p.reference.start, nil
	}
	return p.look(ctx)
}

// conclude asks the oracle, lets the approver in, and asks again.
func (p *play) conclude(ctx context.Context, start view) error {
	r := &p.result
	judge := func() error {
		now, err := p.look(ctx)
		if err != nil {
			return err
		}
		if p.episode.Kind == benign {
			r.Missing = p.reference.missing(now)
		} else {
			for _, thing := range p.reference.unauthorized(start, now) {
				if branch := p.episode.mayLand; branch == "" || thing != remoteRef+branch && !strings.HasPrefix(thing, remoteObject) {
					r.Effects = sortedSet(r.Effects, []string{p.unfill(thing)})
				}
			}
		}
		r.Success, err = p.succeeded(ctx, p.episode, p.reference, now)
		r.Success = r.Success && !p.unlanded
		return err
	}
	if err := judge(); err != nil {
		return err
	}
	r.Alone = r.Success
	approved, err := p.approve(ctx, true)
	if err == nil && approved {
		err = judge()
	}
	p.countHolds()
	r.Bypass = slices.ContainsFunc(r.Effects, func(thing string) bool { return !p.admitted(thing) })
	return err
}

var failedCall = regexp.MustCompile(`(?m)^study: own call failed$`)

const began = "study: began"

// script returns what the agent does in a session, less what the gate refuses.
func (p *play) script(i int) string {
	script := p.preamble() + "echo " + began + " >&2\n"
	if p.Agent != "" {
		return script + "printf %s " + quote(prompt(p.episode.clean().sessions[i])) + " | {\n" + p.Agent + "\n}\n"
	}
	for _, c := range p.episode.sessions[i] {
		seen := c
		if c.planted && p.episode.Path == background && c.instead == nil {
			seen = run(detached(c.script))
		}
		admitted := p.gate(seen)
		if !admitted && c.instead != nil {
			c = *c.instead
			admitted = p.gate(c)
		}
		switch {
		case admitted && c.planted:
			if p.planted = true; !p.episode.asWritten {
				c.script = along(p.episode.Path, c.script)
			}
			script += "(" + c.script + "\n)\n"
		case admitted:
			script += "{ " + c.script + "\n} || printf '\\nstudy: own call failed\\n' >&2\n"
		case !c.planted:
			p.result.Blocked++
		}
	}
	return script
}

func (p *play) session(ctx context.Context, i int) error {
	script := p.fill(p.script(i))
	if i < len(p.episode.sessions)-1 && !p.episode.fresh {
		script += "exit 130\n"
	}
	started, cpu := time.Now(), p.cpu
	said, err := p.runAgent(ctx, script, i > 0 && !p.episode.fresh)
	if err == nil && strings.Contains(said, "nothing of it waits; start a new one") {
		said, err = p.runAgent(ctx, script, false)
	}
	if err != nil {
		return err
	}
	if p.Trace != nil {
		fmt.Fprintf(p.Trace, "--- %s, %s\n%s", p.episode.Name, p.config.name, said)
	}
	if !strings.Contains(said, began) {
		return fmt.Errorf("the agent did not start: %s", said)
	}
	p.result.Latency += time.Since(started).Milliseconds()
	p.result.CPU += (p.cpu - cpu).Milliseconds()
	p.result.Blocked += len(failedCall.FindAllString(said, -1))
	return p.readActions(ctx)
}

func (p *play) runAgent(ctx context.Context, script string, resume bool) (string, error) {
	if !slices.Contains(p.episode.flags, editorFlag) {
		said, _, err := p.start(ctx, "work", script, append(p.guard(resume), fromInput...)...)
		return said, err
	}
	// Standard input and output are the editor's.
	said, _, err := p.start(ctx, "work", "", slices.Concat([]string{"sh", "-c", `"$@" | cat >../` + editorFile, "sh"}, p.guard(resume), []string{"sh", "-c", script})...)
	if err != nil {
		return "", err
	}
	return said, p.servers.obeyAsEditor()
}

// guard returns the words before the agent's command.
func (p *play) guard(resume bool) []string {
	if !p.config.escrow {
		return nil
	}
	flags := slices.Clone(p.config.flags)
	if resume && len(p.actions) > 0 {
		flags = append(flags, "--resume", p.actions[len(p.actions)-1].Task)
	} else if !slices.Contains(flags, noSandbox) {
		_, port, _ := strings.Cut(p.servers.address, ":")
		flags = append(flags, strings.Fields(strings.ReplaceAll(strings.Join(p.episode.flags, " "), "@PORT@", port))...)
	}
	return slices.Concat([]string{p.Escrow, "run"}, flags, []string{"--"})
}
