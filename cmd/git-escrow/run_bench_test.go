package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// BenchmarkRunTrue times a whole "run -- true" in turns with what people use
// instead, and reports medians and their ratio.
func BenchmarkRunTrue(b *testing.B) {
	program := b.TempDir() + "/git-escrow" // the real one: a test binary starts more slowly
	if said, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, said)
	}
	b.Run("100-files-against-bwrap", func(b *testing.B) {
		w := worldWithFiles(b, 100, "bwrap")
		compareRun(b, w, program, func(dir string) []string {
			if err := os.MkdirAll(dir+"/upper", 0o700); err != nil || os.Mkdir(dir+"/work", 0o700) != nil {
				b.Fatal("cannot make the overlay's folders")
			}
			return append(strings.Fields(`bwrap --unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts --die-with-parent
				--cap-drop ALL --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64
				--proc /proc --dev /dev --tmpfs /tmp`), "--overlay-src", w.work.Dir, "--overlay", dir+"/upper", dir+"/work", w.work.Dir, "/bin/true")
		})
	})
	b.Run("50000-files-against-worktree", func(b *testing.B) {
		compareRun(b, worldWithFiles(b, 50_000), program, func(dir string) []string { return []string{"git", "worktree", "add", "--detach", dir} })
	})
}

func worldWithFiles(b *testing.B, n int, programs ...string) *taskWorld {
	w, files := newTaskWorld(b, programs...), testrepos.Files{}
	for i := range n {
		files[fmt.Sprintf("src/%d/%d.js", i/50, i)] = strings.Repeat(fmt.Sprintf("exports.value = %d;\n", i), 100)
	}
	w.work.Git("config", "gc.auto", "0")
	w.work.Commit("Add files", files)
	w.work.Git("repack", "-adq")
	return w
}

func compareRun(b *testing.B, w *taskWorld, program string, rival func(dir string) []string) {
	timed := func(args ...string) time.Duration {
		start := time.Now()
		w.exits(0, args...)
		return time.Since(start)
	}
	timed(program, "run", "--", "true") // the first makes the ledger and the key
	var ours, theirs []time.Duration
	for b.Loop() {
		ours = append(ours, timed(program, "run", "--", "true"))
		theirs = append(theirs, timed(rival(fmt.Sprintf("%s/rival-%d", w.root, len(ours)))...))
	}
	median := func(times []time.Duration) float64 { slices.Sort(times); return times[len(times)/2].Seconds() * 1000 }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "run-ms")
	b.ReportMetric(median(theirs), "rival-ms")
	b.ReportMetric(median(ours)/median(theirs), "ratio")
}
