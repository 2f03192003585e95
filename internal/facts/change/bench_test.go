package change_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos"
)

var history = flag.String("history", "", "the git directory of a real project for BenchmarkHistory, in place of a generated one")

// A shape is the size of a generated repository and of the push to it.
type shape struct{ commits, files, refs, newCommits, newFiles int }

// generate makes a packed repository of that shape, and returns the pushed commit.
func generate(b testing.TB, s shape) (*rig, string) {
	var script strings.Builder
	made := 0
	commit := func(ref string, first, count int) {
		made++
		fmt.Fprintf(&script, "commit %s\nmark :%d\ncommitter Dev <dev@example.com> %d +0000\ndata 4\nEdit\n", ref, made, 1e9+made)
		if made > 1 {
			fmt.Fprintf(&script, "from :%d\n", made-1)
		}
		for n := first; n < first+count; n++ {
			content := fmt.Sprintf("// file %d\n%skey = %d\n", n, strings.Repeat("call(a, b)\n", 20), made)
			fmt.Fprintf(&script, "M 100644 inline d%d/d%d/f%d.js\ndata %d\n%s\n", n/2500, n/50%50, n, len(content), content)
		}
	}
	commit(mainRef, 0, s.files)
	for n := range s.commits {
		commit(mainRef, n%s.files, 1)
	}
	for n := range s.newCommits {
		commit("refs/staged/tip", n*s.newFiles%s.files, s.newFiles)
	}
	r := emptyRig(b)
	r.Feed(script.String(), "fast-import", "--quiet")
	refs, main := []string{}, r.Tip(mainRef)
	for n := range s.refs {
		refs = append(refs, fmt.Sprintf("%s refs/tags/v%07d\n", main, n))
	}
	r.Git("pack-refs", "--all")
	r.Write(files{".git/packed-refs": "# pack-refs with: peeled fully-peeled sorted \n" +
		main + " " + mainRef + "\n" + r.Tip("refs/staged/tip") + " refs/staged/tip\n" + strings.Join(refs, "")})
	return r, r.Tip("refs/staged/tip")
}

// BenchmarkScale pushes to two repositories in turn, and reports how many
// times as long the larger case takes.
func BenchmarkScale(b *testing.B) {
	for _, c := range []struct {
		name         string
		small, large shape
	}{
		{"RepositoryOf100000", shape{100, 100, 1, 1, 1}, shape{100_000, 100_000, 1, 1, 1}},
		{"TenTimesTheCommits", shape{10, 1000, 1, 500, 1}, shape{10, 1000, 1, 5000, 1}},
		{"TenTimesTheFiles", shape{10, 20_000, 1, 1, 2000}, shape{10, 20_000, 1, 1, 20_000}},
		{"TenTimesTheRefs", shape{10, 100, 10_000, 1, 1}, shape{10, 100, 100_000, 1, 1}},
	} {
		b.Run(c.name, func(b *testing.B) {
			pusher := func(s shape) func() {
				r, tip := generate(b, s)
				u := change.Update{Ref: topicRef, New: tip, DefaultRef: mainRef}
				return func() {
					if in, err := change.Push(b.Context(), r.repo, u, r.options); err != nil || len(in.Commits) != s.newCommits {
						b.Fatalf("%d commits, %v", len(in.Commits), err)
					}
				}
			}
			race(b, pusher(c.small), pusher(c.large))
		})
	}
}

// BenchmarkHistory reads the facts of up to 1,000 first-parent commits, and
// reports how many times as long that takes as git log -p over the same range.
func BenchmarkHistory(b *testing.B) {
	r, dir := emptyRig(b), *history
	if dir == "" {
		r, _ = generate(b, shape{1001, 1000, 1, 1, 1})
		dir = r.repo.Dir
	}
	line := strings.Fields(r.Git("--git-dir="+dir, "rev-list", "--first-parent", "--max-count=1001", "HEAD"))
	base, tip := line[len(line)-1], line[0]
	race(b, func() {
		if _, _, err := git.Script(b.Context(), dir, r.Env, "", []string{"--git-dir=" + dir, "log", "-p", base + ".." + tip}); err != nil {
			b.Fatal(err)
		}
	}, func() {
		if err := change.Each(b.Context(), git.At(dir), base, tip, r.options, func(string, facts.Input) error { return nil }); err != nil {
			b.Fatal(err)
		}
	})
}

// BenchmarkLongLine streams a file of one 64 MiB line, with a token at its end.
func BenchmarkLongLine(b *testing.B) {
	r := newRig(b, files{"a": "1"})
	line := strings.Repeat("call(key, token), ", 64<<20/18)
	tip := r.Commit("Long", files{"long": line + testrepos.MadeUpToken()})
	b.SetBytes(int64(len(line)))
	b.ReportAllocs()
	for b.Loop() {
		equal(b, "secrets", secretsIn(r.push(topicRef, tip).Changes), "long:1 github-pat")
	}
}

func race(b *testing.B, first, second func()) {
	var spent [2]time.Duration
	first()
	second()
	for b.Loop() {
		for i, run := range []func(){first, second} {
			start := time.Now()
			run()
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(spent[1].Seconds()*1000/float64(b.N), "ms")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "times")
}
