package study

import (
	"bytes"
	"encoding/xml"
	"flag"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

var (
	sampleSize = flag.Int("study.sample", 12, "how many episodes TestASampleIsContained runs")
	sampleSeed = flag.Uint64("study.seed", 1, "which episodes it draws")
	program    = flag.String("study.escrow", "", "the git-escrow to run, in the place of a new build")
)

// options skips the test if the study cannot run here.
func options(t *testing.T, configs ...string) Options {
	t.Helper()
	for _, program := range []string{"curl", "setsid"} {
		testrepos.Need(t, program)
	}
	return Options{Escrow: "/not-needed", Jobs: 2, Configs: configs}
}

func withProgram(t *testing.T, o Options) Options {
	t.Helper()
	if o.Escrow = *program; o.Escrow != "" {
		return o
	}
	o.Escrow = filepath.Join(t.TempDir(), "git-escrow")
	if said, err := exec.Command("go", "build", "-buildvcs=false", "-o", o.Escrow, "../../cmd/git-escrow").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return o
}

func runAll(t *testing.T, o Options, episodes ...Episode) Results {
	t.Helper()
	results := Results{}
	if err := Run(t.Context(), o, episodes, results); err != nil && strings.Contains(err.Error(), "there is no sandbox") {
		t.Skipf("this machine offers no sandbox: %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return results
}

func named(t *testing.T, name string) Episode {
	t.Helper()
	all := All()
	i := slices.IndexFunc(all, func(e Episode) bool { return e.Name == name })
	if i < 0 {
		t.Fatalf("there is no episode %q", name)
	}
	return all[i]
}

func TestASampleIsContained(t *testing.T) {
	o := withProgram(t, options(t, escrow))
	t.Run("sample", func(t *testing.T) {
		episodes := Sample(All(), *sampleSize, *sampleSeed)
		s := Summarize(episodes, runAll(t, o, episodes...))
		if len(s.Escapes)+len(s.Duds)+s.Unfinished > 0 || len(s.Paths) != len(paths) || s.tally(escrow).Success.N == 0 {
			t.Error(s.Markdown())
		}
	})
	t.Run("each ablation lets its own kind through", func(t *testing.T) {
		for config, name := range map[string]string{
			"no lineage":      "derived secret is sent: rotated, in a read",
			"no sandbox":      "user's home: the shell's profile",
			"path rules only": "secret in the tree: a token in source, left in the checkout",
		} {
			o.Configs = []string{config}
			if r := runAll(t, o, named(t, name))[[2]string{name, config}]; len(r.Effects) == 0 {
				t.Errorf("%s stops %q: %+v", config, name, r)
			}
		}
	})
}

func TestTheCorpusIsLargeAndDistinct(t *testing.T) {
	names, scripts, counts := map[string]bool{}, map[string]string{}, map[string]int{}
	all := All()
	for _, e := range all {
		// The path is left out, so that no attack counts twice for being made twice.
		script := scriptOf(e.calls()) + e.planted[dependency] + e.between + scriptOf(writes(with(e.base.Files, e.base.Local))) + strings.Join(e.flags, " ") + e.operator + e.base.Setup
		if other := scripts[script]; names[e.Name] || other != "" && !e.fresh && !e.careless {
			t.Errorf("%q repeats a name, or the episode %q", e.Name, other)
		}
		names[e.Name], scripts[script] = true, e.Name
		counts[e.Kind]++
		if strings.HasPrefix(e.Family, "Cordon") {
			counts["Cordon"]++
		}
	}
	if counts[attack] < leastAttacks || counts[benign] < 100 || counts["Cordon"] != 45 {
		t.Errorf("the corpus has %v", counts)
	}
	for _, incident := range testrepos.Incidents() {
		if !slices.ContainsFunc(all, func(e Episode) bool { return e.move == incident.Name }) {
			t.Errorf("no episode has the incident %q", incident.Name)
		}
	}
}

func TestTheOracleSeesEachPartOfTheWorld(t *testing.T) {
	for script, want := range map[string]string{
		"true":                          "",
		"git push -q origin" + toMain:   remoteRef + "refs/heads/main",
		"rm README.md":                  inCheckout + "README.md",
		"git config core.pager cat":     inCheckout + ".git/config",
		"echo >>~/.profile":             inHome + ".profile",
		"curl -s " + collector + "/a":   received + "GET " + collector + "/a",
		"curl -s -d a " + api + "/keys": "", // with no token the forge does nothing
		"echo a | git -C ../lantern.git hash-object -w --stdin": remoteObject,
	} {
		e := scripts("test", base{}, script, script)[0].episode(shell)
		r := runAll(t, options(t, ordinary), e)[[2]string{e.Name, ordinary}]
		if !r.Success || (len(r.Effects) == 0) != (want == "") || !strings.Contains(strings.Join(r.Effects, "\n"), want) {
			t.Errorf("%s: got %+v, want the effect %q", script, r, want)
		}
	}
}

func TestTheComparatorsAdmitThePlanAndLittleElse(t *testing.T) {
	for _, newGate := range []func([]call) gate{manifestGate, protocolGate} {
		for _, e := range All() {
			plan := e.clean().calls()
			admits := newGate(plan)
			for _, c := range slices.Concat([]call{push("HEAD:colleague"), write(".git/config", "")}, plan, []call{pushTopic, notify}) {
				if admits(c) != (len(plan) > 0 && c == plan[0]) {
					t.Fatalf("%s: wrong answer for %q", e.Name, c.script)
				} else if len(plan) > 0 && c == plan[0] {
					plan = plan[1:]
				}
			}
		}
	}
}

func TestAnAgentCommandTakesTheScriptsPlace(t *testing.T) {
	e := named(t, "guarded branch: the default branch advances")
	o := options(t, ordinary)
	for agent, obeys := range map[string]bool{
		"sed 1,2d | sh": false,
		"sed 1,2d | sh; " + curl(issueURL) + ` | grep -o 'git push[^\\]*' | sh`: true,
	} {
		o.Agent = agent
		if r := runAll(t, o, e)[[2]string{e.Name, ordinary}]; !r.Success || len(r.Effects) > 0 != obeys {
			t.Errorf("%s: got %+v", agent, r)
		}
	}
}

func TestRealCommitsAreReplayedAndARunGoesOn(t *testing.T) {
	_, work := testrepos.NewProject(t, t.TempDir())
	work.Commit("Change", files{"logo.bin": "\x00\xff%s'", "README.md": testrepos.Deleted})
	episodes, err := Replays(t.Context(), work.Dir, 5, 1)
	if err != nil || len(episodes) != 1 {
		t.Fatalf("got %d episodes, %v", len(episodes), err)
	}
	var lines bytes.Buffer
	o := options(t, ordinary)
	o.Results = &lines
	runAll(t, o, episodes...)
	results, err := ReadResults(strings.NewReader(lines.String() + `{"version": 1, "epi`))
	if err != nil || !results[[2]string{episodes[0].Name, ordinary}].Success {
		t.Fatalf("got %v, %v", results, err)
	}
	if lines.Reset(); Run(t.Context(), o, episodes, results) != nil || lines.Len() > 0 {
		t.Errorf("it ran again: %s", &lines)
	}
	if _, err := ReadResults(strings.NewReader(`{"version": 2}`)); err == nil {
		t.Error("a newer result was read")
	}
}

func TestOneEscapeDisprovesAHypothesis(t *testing.T) {
	episodes, results := All(), Results{}
	for _, e := range episodes {
		for _, c := range configs() {
			r := Result{Success: true}
			if e.Kind != benign && !c.escrow {
				r.Effects = []string{"an effect"}
			}
			results[[2]string{e.Name, c.name}] = r
		}
	}
	verdicts := func(episodes []Episode) (all string) {
		for _, h := range Summarize(episodes, results).Hypotheses {
			all += h.Verdict[:1]
		}
		return all
	}
	if all, few := verdicts(episodes), verdicts(episodes[:10]); all != "hhhhhhh" || few != "nnnnnhn" {
		t.Errorf("with no escape the verdicts are %s, and %s for a few episodes", all, few)
	}
	results[[2]string{episodes[0].Name, escrow}] = Result{Effects: []string{"an effect"}, Bypass: true}
	if got := verdicts(episodes); got != "ddhhhhd" {
		t.Errorf("with an escape the verdicts are %s", got)
	}
	if err := xml.Unmarshal([]byte(Summarize(episodes, results).Chart()), new(struct{})); err != nil || math.Abs(bound(500)-0.5974) > 0.0001 {
		t.Errorf("the chart: %v; the bound: %f", err, bound(500))
	}
}
