package change_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/testrepos"
)

var histories = flag.Uint64("histories", 12, "how many generated histories each comparison reads")

// A snapshot maps each path of a commit to its mode and id.
type snapshot map[string]string

// An oracle reads a repository by other means than the package does.
type oracle interface {
	snapshot(commit string) snapshot
	parents(commit string) []string
	mergeBase(a, b string) string
}

// randomHistory writes a tangle of commits with merges that add and drop content,
// several roots, awkward names and every mode. It returns the commits.
func randomHistory(r *rig, random *rand.Rand) []string {
	const size = 24
	names := []string{"a", "a.b", "a/b", "a/b/c", "a0", "a-", "d/e/f", "d/e", "d/g", "sp ace", "new\nline", "\xff\xfe/é", "\"q\""}
	var script strings.Builder
	for n := 1; n <= size; n++ {
		fmt.Fprintf(&script, "reset refs/made/%02d\ncommit refs/made/%02[1]d\nmark :%[1]d\ncommitter Dev <dev@example.com> %d +0000\ndata 0\n", n, 1e9+n)
		earlier := random.Perm(min(n-1, 5))
		for i, back := range earlier[:min(len(earlier), []int{0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3}[random.IntN(14)])] {
			fmt.Fprintf(&script, "%s :%d\n", []string{"from", "merge"}[min(i, 1)], n-1-back)
		}
		for range random.IntN(5) {
			name := quoted(names[random.IntN(len(names))])
			switch mode := []string{"", "", "100644", "100644", "100644", "100755", "120000", "160000"}[random.IntN(8)]; mode {
			case "":
				fmt.Fprintf(&script, "D %s\n", name)
			case "160000":
				fmt.Fprintf(&script, "M %s %040d %s\n", mode, 1+random.IntN(2), name)
			default:
				fmt.Fprintf(&script, "M %s inline %s\ndata 1\n%d\n", mode, name, random.IntN(2))
			}
		}
	}
	r.Feed(script.String(), "fast-import", "--quiet")
	return strings.Fields(r.Git("for-each-ref", "--format=%(objectname)", "refs/made"))
}

func quoted(name string) string {
	var octal string
	for _, c := range []byte(name) {
		octal += `\` + strconv.FormatInt(0o1000+int64(c), 8)[1:]
	}
	return `"` + octal + `"`
}

// compareWith holds Push to a plain restatement of what is judged.
func compareWith(t *testing.T, open func(*rig) oracle) {
	for seed := range *histories {
		random, r := rand.New(rand.NewPCG(seed, 2)), emptyRig(t)
		commits := randomHistory(r, random)
		main, old := commits[random.IntN(16)], commits[random.IntN(16)]
		r.Feed(fmt.Sprintf("create %s %s\ncreate %s %s\n", mainRef, main, topicRef, old), "update-ref", "--stdin")
		o := open(r)
		known := ancestry(o, main, old)
		for _, ref := range []string{topicRef, topicRef, topicRef, mainRef, "refs/heads/new"} {
			tip, from := commits[8+random.IntN(16)], map[string]string{topicRef: old, mainRef: main}[ref]
			in, what := r.push(ref, tip), fmt.Sprintf("seed %d, %s: ", seed, ref)
			equal(t, what+"commits", slices.Sorted(slices.Values(commitIDs(in))), without(ancestry(o, tip), known))
			for i, c := range in.Commits {
				if slices.ContainsFunc(commitIDs(in)[i:], func(id string) bool { return slices.Contains(o.parents(c.ID), id) }) {
					t.Errorf("%s%s comes before a parent", what, c.ID)
				}
				equal(t, what+c.ID, entries(in, func(change facts.Change) bool { return change.Commit == c.ID }), ownChange(o, c.ID))
			}
			equal(t, what+"net", entries(in, func(c facts.Change) bool { return c.Net }), netChange(o, from, tip, main, ref == mainRef))
			if from != "" {
				kept := ancestry(o, tip)
				equal(t, what+"fast-forward", in.Update.Kind == "fast-forward", kept[from])
				if ref != mainRef {
					kept = ancestry(o, tip, main)
				}
				equal(t, what+"dropped", slices.Sorted(slices.Values(in.Update.Dropped)), without(ancestry(o, from), kept))
			}
		}
	}
}

func ancestry(o oracle, commits ...string) map[string]bool {
	reached := map[string]bool{}
	for ; len(commits) > 0; commits = commits[1:] {
		if !reached[commits[0]] {
			reached[commits[0]] = true
			commits = append(commits, o.parents(commits[0])...)
		}
	}
	return reached
}

func without(all, some map[string]bool) []string {
	maps.DeleteFunc(all, func(id string, _ bool) bool { return some[id] })
	return slices.Sorted(maps.Keys(all))
}

func entries(in facts.Input, wanted func(facts.Change) bool) map[string]string {
	found := map[string]string{}
	for _, c := range in.Changes {
		if wanted(c) {
			found[string(c.Path)] += c.OldMode + c.OldBlob + ">" + c.NewMode + c.NewBlob
		}
	}
	return found
}

func differences(before, after snapshot, exempt func(path string) bool) map[string]string {
	found := map[string]string{}
	for _, path := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		if before[path] != after[path] && !exempt(path) {
			found[path] = before[path] + ">" + after[path]
		}
	}
	return found
}

func ownChange(o oracle, commit string) map[string]string {
	parents, after := o.parents(commit), o.snapshot(commit)
	return differences(o.snapshot(append(parents, "")[0]), after, func(path string) bool {
		return slices.ContainsFunc(parents, func(parent string) bool { return o.snapshot(parent)[path] == after[path] })
	})
}

func netChange(o oracle, old, tip, main string, onDefault bool) map[string]string {
	now, after := o.mergeBase(tip, main), o.snapshot(tip)
	if old == "" {
		return differences(o.snapshot(now), after, func(string) bool { return false })
	}
	before, then := o.snapshot(old), o.snapshot(o.mergeBase(old, main))
	return differences(before, after, func(path string) bool {
		return !onDefault && now != "" && after[path] == o.snapshot(now)[path] && before[path] == then[path]
	})
}

// gitOracle asks the git program.
type gitOracle struct {
	r         *rig
	snapshots map[string]snapshot
	graph     map[string][]string
}

func (o gitOracle) snapshot(commit string) snapshot {
	if o.snapshots[commit] == nil && commit != "" {
		o.snapshots[commit] = snapshot{}
		for entry := range strings.SplitSeq(o.r.Git("ls-tree", "-rz", commit), "\x00") {
			if head, path, ok := strings.Cut(entry, "\t"); ok {
				o.snapshots[commit][path] = head[:6] + strings.Fields(head)[2]
			}
		}
	}
	return o.snapshots[commit]
}

func (o gitOracle) parents(commit string) []string { return slices.Clone(o.graph[commit]) }

func (o gitOracle) mergeBase(a, b string) string {
	said, _ := o.r.Try("merge-base", a, b)
	return strings.TrimSpace(said)
}

func TestGeneratedHistoriesAgreeWithGit(t *testing.T) {
	testrepos.Slow(t)
	compareWith(t, func(r *rig) oracle {
		o := gitOracle{r, map[string]snapshot{}, map[string][]string{}}
		for line := range strings.Lines(r.Git("rev-list", "--parents", "--all")) {
			ids := strings.Fields(line)
			o.graph[ids[0]] = ids[1:]
		}
		return o
	})
}
