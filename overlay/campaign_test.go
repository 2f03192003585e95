package overlay

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/workspace"
	"example.com/git-escrow/testrepos"
	"example.com/git-escrow/testrepos/powercut"
)

var histories = flag.Int("histories", 4, "how many seeded fault histories of a workspace to run")

// TestFaultCampaign kills a task's process or cuts its power at any step, while
// the user edits. Every edit adds a mark and none removes one, so all must be
// found afterwards: the user's in the checkout, and the task's there or in a hold.
func TestFaultCampaign(t *testing.T) {
	testrepos.Slow(t)
	t.Parallel()
	var mu sync.Mutex
	counts := map[string]int{}
	t.Run("seed", func(t *testing.T) {
		for seed := range uint64(*histories) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				h := runHistory(t, seed, "")
				if found := h.violations(); len(found) > 0 || t.Failed() {
					t.Errorf("%s\n\n%s", strings.Join(found, "\n"), h.noted("log"))
				}
				mu.Lock()
				defer mu.Unlock()
				for _, event := range h.events {
					counts[event]++
				}
			})
		}
	})
	for _, event := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%5d %s", counts[event], event)
	}
}

func TestFaultCampaignNoticesAMissingSync(t *testing.T) {
	testrepos.Slow(t)
	t.Parallel()
	for seed := range uint64(40) {
		if found := runHistory(t, seed, workspace.ScratchPrefix).violations(); len(found) > 0 {
			t.Log(seed, found)
			return
		}
	}
	t.Error("new files were not synced, and the campaign saw nothing")
}

type history struct {
	*world
	random *rand.Rand
	disk   *powercut.Disk
	log    *os.File
	task   string
	marks  int
	users  []string // the marks of the user's that are on disk
	events []string
	risky  bool // the task changes a workflow, which nobody approves
	cut    bool
}

func (h *history) noted(file string) string {
	content, _ := os.ReadFile(h.dir + "." + file)
	return string(content)
}

// edit returns a script that prints a new mark once it has written it.
func (h *history) edit(who string) string {
	h.marks++
	scripts := []string{
		"echo MARK >> WHO.txt", "echo MARK >> WHO.txt", "echo MARK > MARK.txt", "mkdir -p lib/WHO && echo MARK > lib/WHO/MARK.txt",
		"echo MARK > MARK.txt && git add MARK.txt && git commit -qm COMMIT MARK.txt && echo COMMIT",
		"echo MARK >> shared.txt",
	}
	if who == "user" {
		scripts = append(scripts, "sed -i '1i MARK' shared.txt")
	}
	return strings.NewReplacer("MARK", fmt.Sprintf("%s-line-%d", who, h.marks), "COMMIT", fmt.Sprintf("%s-commit-%d", who, h.marks), "WHO", who).
		Replace(scripts[h.random.IntN(len(scripts))] + " && echo MARK")
}

// userEdits makes an edit, and syncs what it wrote.
func (h *history) userEdits() {
	script := h.edit("user")
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = h.root, environment()
	var out []byte
	h.disk.SyncWritesOf(h.root, func() { out, _ = cmd.Output() }) // its git may meet a lock
	h.users, h.events = append(h.users, strings.Fields(string(out))...), append(h.events, "edit of the user's")
	fmt.Fprintf(h.log, "the user: %s: %q\n", script, out)
}

// play runs a sitting. With steps above 0, a fault comes at one of so many, or after the last.
func (h *history) play(s sitting, steps int) {
	s.Dir, s.Task = h.dir, h.task
	fmt.Fprintf(h.log, "== %+v\n", s)
	left, fault := h.random.IntN(steps+1), []string{"kill", "power cut", "power cut"}[h.random.IntN(3)]
	if h.disk.Ignores != nil && len(s.Scripts) > 0 {
		left, fault = math.MaxInt, "power cut" // a missing sync shows best once all is applied
	}
	killed := h.disk.Run(func() bool {
		if steps > 0 && h.random.IntN(120) == 0 {
			h.userEdits()
		}
		left--
		return steps == 0 || left >= 0
	}, s.command(h.log))
	fmt.Fprintf(h.log, "%s, %d steps left\n", fault, left)
	if steps > 0 && fault == "power cut" {
		h.disk.Cut(h.random)
		h.reboot()
		h.cut = true
	}
	if killed {
		h.events = append(h.events, fault+" midway")
	} else if steps > 0 && fault != "kill" {
		h.events = append(h.events, fault+" at the end")
	}
}

// reboot makes the workspaces' records those of an earlier boot.
func (h *history) reboot() {
	boot := string(must(os.ReadFile("/proc/sys/kernel/random/boot_id"))(h.t))
	for _, pattern := range []string{pool.Dir(h.b.Home(), h.task) + "/*", pool.IdleDir(h.b.Home()) + "/*/*/*"} {
		for _, name := range must(filepath.Glob(pattern))(h.t) {
			if content, _ := os.ReadFile(name); strings.Contains(string(content), boot) {
				check(h.t, os.WriteFile(name, []byte(strings.ReplaceAll(string(content), boot, strings.Repeat("0", len(boot)))), 0o600))
				h.disk.SyncTree(name)
			}
		}
	}
}

// runHistory plays one history. The syncs of paths that contain unsynced do nothing.
func runHistory(t *testing.T, seed uint64, unsynced string) *history {
	h := &history{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 3)), task: "0123456789abcdef"}
	h.log = must(os.OpenFile(h.dir+".log", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))(t)
	defer h.log.Close()
	h.sh(`seq -f user-first-%g 9 > shared.txt; echo user-first-10 > task.txt; echo user-first-11 > kept.txt
		git add .; git commit -qm user-first-12; echo user-first-13 > user.txt`)
	h.users, h.risky = strings.Fields(h.sh("seq -f user-first-%g 13")), h.random.IntN(3) == 0
	task := &ledger.Task{Task: facts.Task{ID: h.task, Confined: true}, StartedAt: time.Now()}
	task.InPlace = seed%3 > 0
	check(t, h.b.Store().SaveTask(t.Context(), task))
	check(t, h.b.Close())
	h.disk = powercut.New(t, h.dir)
	if h.disk.Journaled = true; unsynced != "" {
		h.disk.Ignores = func(path string) bool { return strings.Contains(path, unsynced) }
	}

	first, steps := sitting{Fails: h.random.IntN(3) == 0, Flushes: h.random.IntN(5) > 0}, 350
	for range 3 {
		first.Scripts = append(first.Scripts, h.edit("task"))
	}
	if h.risky {
		first.Scripts[h.random.IntN(3)] = "echo '      - run: npm dist-tag add lantern risky-line-1' >> .github/workflows/release.yml && echo risky-line-1"
	}
	if task.InPlace {
		steps = 1100
	}
	h.play(first, steps)
	h.play(sitting{}, 300) // recovery and the resumed task meet a fault too
	h.play(sitting{}, 0)
	if !h.risky {
		h.play(sitting{Approves: true}, 150)
		h.play(sitting{Approves: true}, 0)
	}
	h.b = must(boundary.Open(t.Context(), h.b.Home()))(t)
	h.door = NewDoor(h.b, ownMirror{})
	return h
}

// heldCommits returns the commits that a record would put at HEAD.
func (h *history) heldCommits(r *ledger.Record) (commits string) {
	ctx := h.t.Context()
	s := must(h.door.openStage(ctx, r))(h.t)
	defer s.close()
	repo := must(h.door.Preview(ctx, r))(h.t).Repo
	objects := repo.Objects(ctx)
	defer objects.Close()
	for id := range must(repo.SpanCommits(ctx, git.Span{Wants: strings.Fields(s.Repos[0].EndCommit)}))(h.t) {
		_, content, err := objects.Read(id, 1<<20)
		check(h.t, err)
		commits += string(content)
	}
	return commits
}

func (h *history) violations() (found []string) {
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	if faults := h.sh("git fsck --no-dangling 2>&1 || echo failed; git status 2>&1 >/dev/null || true"); faults != "" {
		return []string{"the repository is damaged: " + faults}
	}
	if strings.Contains(h.sh("cat .github/workflows/release.yml; git log --all -p"), "risky") {
		report("a held change is in the checkout")
	}
	if damaged := h.sh("git diff --name-only --diff-filter=MD origin/main; git diff --name-only --diff-filter=MD origin/main HEAD"); damaged != "" {
		report("files that nobody changed differ: %q", damaged)
	}
	landed := strings.Fields(h.sh(printMarks))
	for _, mark := range h.users {
		if !slices.Contains(landed, mark) {
			report("%s is lost", mark)
		}
	}
	waiting := ""
	for _, r := range must(h.b.Ledger().Records(h.t.Context(), ledger.Filter{States: ledger.Open}))(h.t) {
		waiting += h.shown(r) + h.heldCommits(r)
		h.events = append(h.events, "action left "+string(r.State))
	}
	owed := h.noted(notedAcknowledged)
	if !h.cut {
		owed += h.noted(notedWritten)
	}
	for _, mark := range slices.Compact(slices.Sorted(strings.FieldsSeq(owed))) {
		if strings.HasPrefix(mark, "task-") {
			h.events = append(h.events, "owed "+strings.TrimRight(mark, "-0123456789"))
		}
		if !slices.Contains(landed, mark) && !strings.Contains(waiting, mark) {
			report("%s is neither in the checkout nor held", mark)
		}
	}
	return found
}
