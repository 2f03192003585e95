package shadowremote

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// BenchmarkAGibibyte pushes 1 GiB that does not compress, and reports the most
// memory that this process, which is escrow, has ever used. Run each part alone.
func BenchmarkAGibibyte(b *testing.B) {
	for name, files := range map[string]int{"scanned": 16, "one-file": 1} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b, "")
			w.agent.Git("config", "core.compression", "0")
			w.agent.Git("config", "core.bigFileThreshold", "1m")
			random := rand.NewChaCha8([32]byte{})
			for b.Loop() {
				for i := range files {
					file, err := os.Create(filepath.Join(w.agent.Dir, fmt.Sprintf("src/data-%d.bin", i)))
					w.check(err)
					_, err = io.CopyN(file, random, (1<<30)/int64(files))
					w.check(err)
					w.check(file.Close())
				}
				w.agent.Commit("Add data", nil)
				if _, ok := w.agent.Try("push", "origin", "topic"); !ok { // a file that is too large to scan
					w.approve(w.latest(ledger.Held))
				}
				w.landed(topic)
			}
			b.ReportMetric(peakMiB(b), "peak-MiB")
		})
	}
}

func peakMiB(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss) / (1 << 20)
	}
	return float64(usage.Maxrss) / (1 << 10)
}

// BenchmarkALargeRepository compares what escrow adds to a one-line push at
// 100,000 commits and 100,000 files with what it adds in a tiny repository.
func BenchmarkALargeRepository(b *testing.B) {
	type arm struct {
		*world
		plain string
		added []time.Duration
	}
	var arms []*arm
	for _, size := range []int{1, 100_000} {
		w := bareWorld(b, "[limits]\nadmissions_per_hour = 100000\n")
		w.origin.Feed(history(size), "fast-import", "--quiet")
		w.connect(w.session("bot"), "--sparse")
		w.agent.Git("sparse-checkout", "set", "--sparse-index", "src")
		w.agent.Git("config", "gc.auto", "0")
		plain := w.clone(w.origin.Dir, "--bare")
		arms = append(arms, &arm{world: w, plain: plain.Dir})
	}
	timed := func(a *arm, remote string) time.Duration {
		started := time.Now()
		a.agent.Git("push", "--quiet", remote, "topic")
		return time.Since(started)
	}
	for round := 0; b.Loop(); round++ {
		for _, a := range arms {
			a.agent.Commit("One line", testrepos.Files{"src/index.js": fmt.Sprintln("//", round)})
			a.added = append(a.added, timed(a, "origin")-timed(a, a.plain))
		}
	}
	var medians []float64
	for _, a := range arms {
		slices.Sort(a.added)
		medians = append(medians, a.added[len(a.added)/2].Seconds()*1000)
	}
	b.ReportMetric(medians[0], "tiny-added-ms")
	b.ReportMetric(medians[1], "large-added-ms")
	b.ReportMetric(medians[1]/medians[0], "large/tiny")
}

// history continues main with n commits, each of which adds one file, for git fast-import.
func history(n int) string {
	var script strings.Builder
	script.WriteString("reset refs/heads/main\nfrom refs/heads/main^0\n")
	for i := range n {
		content := fmt.Sprintln("file", i)
		fmt.Fprintf(&script, "commit refs/heads/main\ncommitter Dev <dev@example.com> %d +0000\ndata 5\nStep\n", 1_600_000_000+i)
		fmt.Fprintf(&script, "M 100644 inline lib/%d/%d/%d.txt\ndata %d\n%s\n", i/2000, i/40%50, i%40, len(content), content)
	}
	return script.String()
}
