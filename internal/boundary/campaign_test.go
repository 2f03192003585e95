package boundary

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
	"example.com/git-escrow/testrepos/powercut"
)

var histories = flag.Int("histories", 32, "how many seeded fault histories to run")

// TestFaultCampaign kills, fails and races real processes and cuts their power, then
// recovers and compares the ledger with the world.
func TestFaultCampaign(t *testing.T) {
	testrepos.Slow(t)
	t.Parallel()
	var mu sync.Mutex
	faults := map[string]int{}
	t.Run("seed", func(t *testing.T) {
		for seed := range *histories {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				w := runHistory(t, uint64(seed), sabotage{})
				for _, violation := range w.violations(t) {
					t.Error(violation)
				}
				mu.Lock()
				defer mu.Unlock()
				for _, fault := range readLines[string](w.b.home.State + ".faults") {
					faults[fault]++
					faults["all"]++
				}
			})
		}
	})
	for _, fault := range slices.Sorted(maps.Keys(faults)) {
		t.Logf("%5d %s", faults[fault], fault)
	}
	if faults["all"] < *histories/2 {
		t.Errorf("only %d faults happened", faults["all"])
	}
}

// A sabotage is a fault in the boundary itself.
type sabotage struct {
	dropsAdmissions bool
	unsynced        string // the syncs of paths that contain this do nothing
}

func TestFaultCampaignNoticesSabotage(t *testing.T) {
	testrepos.Slow(t)
	t.Parallel()
	for name, s := range map[string]sabotage{
		"a dropped admission":   {dropsAdmissions: true},
		"no sync of the ledger": {unsynced: ledger.FileName},
		"no sync of a stage":    {unsynced: "/stages/"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(60) {
				if violations := runHistory(t, seed, s).violations(t); len(violations) > 0 {
					t.Log(seed, violations)
					return
				}
			}
			t.Error("the campaign saw nothing")
		})
	}
}

const campaignQuota = 2

func runHistory(t *testing.T, seed uint64, s sabotage) *world {
	random := rand.New(rand.NewPCG(seed, 5))
	var c clock
	w := newWorld(t, fmt.Sprintf("[limits]\nadmissions_per_hour = %d\n", campaignQuota), ledger.Options{Now: c.now})
	var work func(racer int) job
	switch seed % 4 {
	case 0: // approvals of one hold
		held := w.mustPush(t, ledger.Held, 1, trunk)
		check(t, appendLine(w.b.home.State+".answers", answer{held.ID, held.State}))
		work = func(int) job { return job{Approve: held.ID} }
	case 1: // one nonce
		w.issueAhead(t, 1, trunk, time.Hour)
		work = func(int) job { return job{Push: trunk, Commit: 1} }
	case 2: // the last of a quota
		w.mustPush(t, ledger.Released, 1, topic)
		work = func(racer int) job { return job{Push: fmt.Sprint(topic, racer), Commit: 1} }
	default: // new holds
		work = func(racer int) job { return job{Push: fmt.Sprint("refs/tags/v", racer), Commit: 1} }
	}
	command := func(j job) *exec.Cmd {
		j.Dir, j.Sabotage = w.b.home.State, s.dropsAdmissions
		j.Fault, j.At = []string{"kill", "kill", "fail", "fail", "jump"}[random.IntN(5)], steps[random.IntN(len(steps))]
		j.Skip = random.IntN(map[string]int{"write": 16, "begin": 3, "commit": 3, "committed": 3}[j.At] + 1)
		j.Offset = time.Duration(random.IntN(2)*2-1) * 48 * time.Hour
		encoded, _ := json.Marshal(j)
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), jobVariable+"="+string(encoded), "GORACE=atexit_sleep_ms=0", "GOGC=off", "GOMAXPROCS=1")
		return cmd
	}
	run := func(commands ...*exec.Cmd) {
		if s.unsynced != "" || !s.dropsAdmissions && random.IntN(3) == 0 {
			w.cutPower(t, random, s, ledger.Options{Now: c.now}, commands)
			return
		}
		for _, cmd := range commands {
			check(t, cmd.Start())
		}
		for _, cmd := range commands {
			if err := cmd.Wait(); err != nil && cmd.ProcessState.Exited() {
				t.Errorf("a process failed by itself: %v", err)
			}
		}
	}
	var racers []*exec.Cmd
	for racer := range 1 + random.IntN(3) {
		racers = append(racers, command(work(racer)))
	}
	run(racers...)
	issued := w.passesInAll(t)
	if open, _ := w.b.ledger.Count(t.Context(), ledger.Filter{States: interrupted}); open > 0 {
		run(command(job{})) // recovery meets a fault too
	}
	if random.IntN(4) == 0 {
		c.jump(48 * time.Hour)
	}
	_, err := w.b.Recover(t.Context())
	if open, _ := w.b.ledger.Count(t.Context(), ledger.Filter{States: interrupted}); (open > 0 || err != nil) && w.wasCut {
		// An allowed push that has lost its stage waits for its pusher, while its pass is good.
		c.jump(144 * time.Hour)
		_, err = w.b.Recover(t.Context())
	}
	if err != nil && s == (sabotage{}) {
		t.Error(err)
	}
	if now := w.passesInAll(t); now != issued {
		t.Errorf("recovery took the passes from %d to %d", issued, now)
	}
	return w
}

// cutPower runs commands until the power fails, at some step or after the last, and opens what is left.
func (w *world) cutPower(t *testing.T, random *rand.Rand, s sabotage, opts ledger.Options, commands []*exec.Cmd) {
	check(t, w.b.Close())
	dir, left := w.b.home.State, random.IntN(24*len(commands))
	disk := powercut.New(t, dir)
	disk.Ignores = func(path string) bool { return s.unsynced != "" && strings.Contains(path, s.unsynced) }
	fault := "power cut at the end"
	if disk.Run(func() bool { left--; return left >= 0 }, commands...) {
		fault = "power cut midway"
	}
	disk.Cut(random)
	w.wasCut = true
	check(t, appendLine(dir+".faults", fault))
	var err error
	w.b, err = openWith(t.Context(), w.b.home, opts)
	check(t, err)
	w.b.Register(w)
}

// passesInAll counts the passes that were issued or used.
func (w *world) passesInAll(t *testing.T) int {
	nonces := map[string]bool{}
	check(t, w.b.ledger.Entries(t.Context(), ledger.Span{}, func(e *ledger.Entry) error {
		for _, nonce := range e.Nonces {
			nonces[nonce] = true
		}
		return nil
	}))
	return len(nonces)
}

// violations compares the world and what callers were told with the ledger.
func (w *world) violations(t *testing.T) (found []string) {
	ctx, l := t.Context(), w.b.ledger
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	if _, err := l.Verify(ctx); err != nil {
		report("the log: %v", err)
	}
	landed, used := map[string]bool{}, map[string]bool{}
	var admitted []time.Time
	for _, e := range w.effects() {
		receipt, err := l.Receipt(ctx, e.Receipt)
		if err != nil || receipt.Action != e.Action {
			report("an effect on %s has no receipt", e.Target)
			continue
		}
		if landed[e.Action] {
			report("%s landed twice", e.Target)
		}
		landed[e.Action], admitted = true, append(admitted, receipt.Time)
		for _, p := range receipt.Passes {
			if used[p.Nonce] {
				report("a pass was used twice")
			}
			if used[p.Nonce] = true; p.Role == attest.RolePolicy && !strings.HasPrefix(e.Target, topic) || p.Verify(w.b.keys.Current.Public(), receipt.Time) != nil {
				report("%s landed without a good pass", e.Target)
			}
		}
	}
	// Only a clock that jumps forward makes room in the quota.
	if len(admitted) > campaignQuota && slices.MaxFunc(admitted, time.Time.Compare).Sub(slices.MinFunc(admitted, time.Time.Compare)) < time.Hour {
		report("%d admissions passed the quota", len(admitted))
	}
	records, err := l.Records(ctx, ledger.Filter{})
	check(t, err)
	for _, r := range records {
		if (r.State == ledger.Released) != landed[r.ID] || slices.Contains(interrupted, r.State) {
			report("%s is %s, and landed is %v", r.Target, r.State, landed[r.ID])
		}
		// The stage of an allowed push is not synced, since its pusher has the commits.
		mayBeTorn := w.wasCut && r.Verdict == facts.Allow && r.State == ledger.Failed
		if r.IsOpen() && !mayBeTorn && w.b.judge(ctx, w.b.itemOf(r, w)) != nil || r.Verdict == facts.Deny {
			report("%s is %s, and cannot be approved", r.Target, r.State)
		}
	}
	for _, a := range readLines[answer](w.b.home.State + ".answers") {
		kept := slices.ContainsFunc(records, func(r *ledger.Record) bool { return r.ID == a.Action && r.IsOpen() })
		if !landed[a.Action] && (a.State == ledger.Released || !kept) {
			report("an action that was reported as %s is lost", a.State)
		}
	}
	return found
}
