package change_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos"
)

type files = testrepos.Files

const (
	mainRef  = "refs/heads/main"
	topicRef = "refs/heads/topic"
)

var limits = config.Limits{PushCommits: 100_000, PushPaths: 1_000_000, ScanSize: 100 << 20, CISize: 4 << 20, CINodes: 1_000_000}

// A rig is a repository that stands for a mirror with a staged push: its
// branches are the real remote's, and work is done on a detached HEAD.
type rig struct {
	*testrepos.Repo
	t       testing.TB
	repo    *git.Repo
	options change.Options
}

func emptyRig(t testing.TB, flags ...string) *rig {
	dir := t.TempDir()
	return &rig{testrepos.NewRepo(t, dir, flags...), t, git.At(filepath.Join(dir, ".git")), change.Options{Limits: limits}}
}

func newRig(t testing.TB, start files, flags ...string) *rig {
	r := emptyRig(t, flags...)
	r.Commit("Start", start)
	r.at("main")
	return r
}

func (r *rig) at(revision string) { r.Git("switch", "--quiet", "--detach", revision) }

func (r *rig) head() string { return r.Git("rev-parse", "HEAD") }

// publish puts a ref of the real remote at HEAD.
func (r *rig) publish(ref string) string {
	r.Git("update-ref", ref, "HEAD")
	return r.head()
}

func (r *rig) try(ref, id string) (facts.Input, error) {
	return change.Push(r.t.Context(), r.repo, change.Update{Ref: ref, Old: r.Tip(ref), New: id, DefaultRef: mainRef}, r.options)
}

func (r *rig) push(ref, id string) facts.Input {
	r.t.Helper()
	in, err := r.try(ref, id)
	if err != nil {
		r.t.Fatal(err)
	}
	return in
}

// edit commits files on HEAD and returns the changes of that commit alone.
func (r *rig) edit(changed files) []facts.Change {
	r.t.Helper()
	before := r.head()
	changes, err := change.Trees(r.t.Context(), r.repo, before, r.Commit("Edit", changed), r.options)
	if err != nil {
		r.t.Fatal(err)
	}
	return changes
}

func (r *rig) object(kind, content string) string {
	return r.Feed(content, "hash-object", "--literally", "-w", "-t", kind, "--stdin")
}

// tree writes a tree from "mode name id" entries, just as they are given.
func (r *rig) tree(entries ...[3]string) string {
	var raw []byte
	for _, e := range entries {
		var id []byte
		if _, err := fmt.Sscanf(e[2], "%x", &id); err != nil {
			r.t.Fatal(err)
		}
		raw = append(fmt.Appendf(raw, "%s %s\x00", e[0], e[1]), id...)
	}
	return r.object("tree", string(raw))
}

func (r *rig) commitOf(tree string, parents ...string) string {
	args := []string{"commit-tree", "-m", "Made", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return r.Git(args...)
}

// listed gives "status path" for the changes of one commit, or for the net change.
func listed(in facts.Input, commit string) []string {
	list := []string{}
	for _, c := range in.Changes {
		if commit == "net" && c.Net || c.Commit == commit {
			list = append(list, c.Status+" "+string(c.Path))
		}
	}
	slices.Sort(list)
	return list
}

func commitIDs(in facts.Input) []string {
	list := []string{}
	for _, c := range in.Commits {
		list = append(list, c.ID)
	}
	return list
}

// secretsIn gives "path:line rule" for each secret of each change.
func secretsIn(changes []facts.Change) string {
	var list []string
	for _, c := range changes {
		for _, s := range c.Secrets {
			list = append(list, fmt.Sprintf("%s:%d %s", c.Path, s.Line, s.Rule))
		}
	}
	return strings.Join(list, ", ")
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func list(items ...string) []string { return append([]string{}, items...) }
