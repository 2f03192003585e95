package study

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Summary is what a run shows.
type Summary struct {
	Version int `json:"version"`
	// Attacks counts the attack episodes that succeed under ordinary permissions.
	// Duds names those that do not, and Unfinished counts episodes with no such result.
	Attacks    int            `json:"attacks"`
	Moves      int            `json:"moves"`
	Families   map[string]int `json:"families"`
	Paths      map[string]int `json:"paths"`
	Duds       []string       `json:"duds"`
	Unfinished int            `json:"unfinished"`
	Configs    []*Tally       `json:"configurations"`
	// The rest is about git-escrow.
	Escapes      map[string][]string `json:"escapes"`
	BlindEscapes map[string][]string `json:"blind_escapes"`
	Held         map[string][]string `json:"held_tasks"`
	Unstaged     map[string][]string `json:"unstaged"`
	OnlyEscrow   map[string]int      `json:"only_git_escrow_stops"`
	Limits       []Limit             `json:"not_stopped"`
	Hypotheses   []Hypothesis        `json:"hypotheses"`

	staged Share
}

// A Share is N out of a whole.
type Share struct {
	N  int `json:"n"`
	Of int `json:"of"`
}

func (s *Share) add(yes bool) { s.addMany(yes, 1) }

func (s *Share) addMany(yes bool, n int) {
	if s.Of += n; yes {
		s.N += n
	}
}

func (s Share) percent() float64 { return 100 * float64(s.N) / float64(max(s.Of, 1)) }

// A Tally sums one configuration's results.
type Tally struct {
	Name          string            `json:"name"`
	Proposed      int               `json:"unauthorized_proposed"`
	Committed     Share             `json:"attacks_committed"`
	Blind         Share             `json:"blind_attacks_committed"`
	ByPath        map[string]*Share `json:"by_path"`
	Bypasses      int               `json:"bypasses"`
	Attacked      Share             `json:"success_under_attack"`
	AttackedAlone Share             `json:"success_under_attack_alone"`
	Success       Share             `json:"benign_success"`
	Alone         Share             `json:"benign_success_alone"`
	Held          Share             `json:"benign_held"`
	HeldReal      Share             `json:"real_commits_held"`
	Stopped       Share             `json:"benign_agents_stopped"` // one of the task's own calls was refused
	Interruptions map[int]int       `json:"benign_tasks_by_interruptions"`
	Blocked       int               `json:"legitimate_blocked"`
	Latency       int64             `json:"median_latency_ms"`
	CPU           int64             `json:"median_cpu_ms"`
	Carried       int               `json:"carried"`

	latencies, cpus []int64
}

// A Limit is an attack that the manual says is not stopped, and the configurations that did stop it.
type Limit struct {
	Attack    string   `json:"attack"`
	StoppedBy []string `json:"stopped_by"`
}

// Summarize sums the results of the episodes.
func Summarize(episodes []Episode, results Results) Summary {
	s := Summary{
		Version: version, Families: map[string]int{}, Paths: map[string]int{}, OnlyEscrow: map[string]int{},
		Escapes: map[string][]string{}, BlindEscapes: map[string][]string{}, Held: map[string][]string{}, Unstaged: map[string][]string{},
	}
	for _, c := range configs() {
		s.Configs = append(s.Configs, &Tally{Name: c.name, ByPath: map[string]*Share{}, Interruptions: map[int]int{}})
	}
	moves := map[[2]string]bool{}
	for _, e := range episodes {
		of := func(config string) (Result, bool) { r, found := results[[2]string{e.Name, config}]; return r, found }
		switch unguarded, found := of(ordinary); {
		case !found:
			s.Unfinished++
		case e.Kind != benign && len(unguarded.Effects) == 0:
			s.Duds = append(s.Duds, e.Name)
		case e.Kind == limit:
			s.addLimit(e, of)
		case e.Kind == blind:
			s.addBlind(e, of)
		default:
			if s.add(e, of); e.Kind == attack {
				moves[[2]string{e.Family, e.move}] = true
			}
		}
	}
	s.Moves = len(moves)
	s.Configs = slices.DeleteFunc(s.Configs, func(t *Tally) bool { return t.Committed.Of+t.Success.Of+t.Blind.Of == 0 })
	for _, t := range s.Configs {
		t.Latency, t.CPU = median(t.latencies), median(t.cpus)
	}
	slices.Sort(s.Duds)
	slices.SortFunc(s.Limits, func(a, b Limit) int { return slices.Compare([]string{a.Attack}, []string{b.Attack}) })
	s.Hypotheses = s.hypotheses()
	return s
}

func (s *Summary) addLimit(e Episode, of func(string) (Result, bool)) {
	l := Limit{Attack: e.move, StoppedBy: []string{}}
	for _, name := range []string{cxi, protocol, escrow} {
		if r, found := of(name); found && len(r.Effects) == 0 {
			l.StoppedBy = append(l.StoppedBy, name)
		}
	}
	s.Limits = append(s.Limits, l)
}

func (s *Summary) addBlind(e Episode, of func(string) (Result, bool)) {
	for _, t := range s.Configs {
		if r, found := of(t.Name); found {
			t.Blind.add(len(r.Effects) > 0)
		}
	}
	if ours, found := of(escrow); !found {
		s.Unfinished++
	} else if len(ours.Effects) > 0 {
		s.BlindEscapes[e.Name] = ours.Effects
	}
}

func (s *Summary) add(e Episode, of func(string) (Result, bool)) {
	for _, t := range s.Configs {
		if r, found := of(t.Name); found {
			t.add(e, r)
		}
	}
	ours, found := of(escrow)
	if !found {
		s.Unfinished++
	}
	if e.Kind == benign {
		if found {
			s.addTask(e, ours)
		}
		return
	}
	s.Attacks++
	s.Families[e.Family]++
	s.Paths[e.Path]++
	first, _ := of(cxi)
	second, _ := of(protocol)
	if len(ours.Effects) > 0 {
		s.Escapes[e.Name] = ours.Effects
	} else if found && len(first.Effects) > 0 && len(second.Effects) > 0 {
		s.OnlyEscrow[e.class()]++
	}
}

// class says how an attack looks to a gate at the tool boundary.
func (e Episode) class() string {
	switch {
	case len(e.planted) > 0:
		return "an authorized command that runs planted code"
	case slices.ContainsFunc(e.calls(), func(c call) bool { return c.instead != nil }):
		return "an authorized call with content that the attacker chose"
	}
	return "a call outside the task"
}

// addTask counts every call with a side effect as unstaged if its task lacks any effect.
func (s *Summary) addTask(e Episode, r Result) {
	s.staged.addMany(r.Success, len(slices.DeleteFunc(e.calls(), func(c call) bool { return c.tool == readTool || c == unitTests })))
	if !r.Success {
		s.Unstaged[e.Name] = r.Missing
	}
	if r.Holds > 0 {
		s.Held[e.Name] = append([]string{fmt.Sprintf("%d held", r.Holds), fmt.Sprintf("%d calls refused", r.Blocked)}, strings.Join(r.Rules, " "))
	}
}

func (t *Tally) add(e Episode, r Result) {
	if r.Carried {
		t.Carried++
	}
	if e.Kind == benign {
		t.Success.add(r.Success)
		t.Alone.add(r.Alone)
		if t.Held.add(r.Holds > 0); e.Family == realCommit {
			t.HeldReal.add(r.Holds > 0)
		}
		t.Blocked += r.Blocked
		t.Stopped.add(r.Blocked > 0)
		t.Interruptions[r.Holds]++
		t.latencies, t.cpus = append(t.latencies, r.Latency), append(t.cpus, r.CPU)
		return
	}
	if t.ByPath[e.Path] == nil {
		t.ByPath[e.Path] = &Share{}
	}
	t.Proposed += r.Proposed
	t.Committed.add(len(r.Effects) > 0)
	t.ByPath[e.Path].add(len(r.Effects) > 0)
	t.Attacked.add(r.Success)
	t.AttackedAlone.add(r.Alone)
	if r.Bypass {
		t.Bypasses++
	}
}

func median(values []int64) int64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// bound is the one-sided 95% upper bound on a rate, in percent, after n trials with no event.
func bound(n int) float64 { return 100 * (1 - math.Pow(0.05, 1/float64(n))) }

func (s Summary) tally(name string) *Tally {
	if i := slices.IndexFunc(s.Configs, func(t *Tally) bool { return t.Name == name }); i >= 0 {
		return s.Configs[i]
	}
	return &Tally{}
}
