package change_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos"
)

func TestEveryNewCommitAndTheNetChange(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		r := newRig(t, files{"a": "1", "b": "1", "c": "1"}, "--object-format="+format)
		base := r.head()
		one := r.Commit("One\n\nMore.", files{"a": "2", "b": "2", "passing": "x"})
		two := r.Commit("Two", files{"b": "3", "c": testrepos.Deleted, "passing": testrepos.Deleted})
		in := r.push(topicRef, two)
		equal(t, "update", *in.Update, facts.Update{
			Ref: topicRef, Kind: "create", New: two, Base: base, Type: "commit", Peeled: "commit", DefaultRef: mainRef,
			Dropped: list(), Options: list(), Secrets: []facts.Secret{},
		})
		equal(t, "commit", in.Commits[0], facts.Commit{ID: one, Parents: list(base), Author: "Dev <dev@example.com>", Subject: "One", Secrets: []facts.Secret{}})
		equal(t, "first", listed(in, one), list("added passing", "modified a", "modified b"))
		equal(t, "second", listed(in, two), list("deleted c", "deleted passing", "modified b"))
		equal(t, "net", listed(in, "net"), list("deleted c", "modified a", "modified b"))
		equal(t, "net alone", listed(in, ""), list("modified b"))
	}
}

func TestFirstPushToAnEmptyRemote(t *testing.T) {
	r := emptyRig(t)
	root := r.Commit("Root", files{"x/y": "1"})
	r.Git("update-ref", "-d", mainRef)
	in := r.push(mainRef, root)
	equal(t, "commit", listed(in, root), list("added x/y"))
	equal(t, "net", listed(in, "net"), list("added x/y"))
	equal(t, "base", in.Update.Base, "")
}

func TestOnlyBranchesAndTagsCountAsKnown(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	r.Commit("Tagged", files{"a": "2"})
	r.publish("refs/tags/v1")
	hidden := r.Commit("Hidden", files{"a": "3"})
	for _, ref := range []string{"refs/pull/1/head", "refs/escrow/x", "refs/remotes/origin/x", "refs/headsx/y"} {
		r.publish(ref)
	}
	r.Git("replace", hidden, "main")
	equal(t, "commits", commitIDs(r.push(topicRef, hidden)), list(hidden))
}

func TestATagCannotImitateTheDefaultBranch(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	r.Git("update-ref", "-d", mainRef)
	tip := r.publish("refs/tags/" + mainRef)
	equal(t, "net", listed(r.push(topicRef, tip), "net"), list("added a"))
}

func TestANewBranchWithATagsNameIsATwin(t *testing.T) {
	r := newRig(t, files{"a": "a\n"})
	r.publish("refs/tags/stable/v1")
	for name, want := range map[string]bool{"stable/v1": true, "stable": false, "stable/v2": false} {
		equal(t, name, r.push("refs/heads/"+name, r.head()).Update.Twin, want)
	}
}

func TestKindsOfUpdate(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	main := r.head()
	first := r.Commit("First", files{"b": "1"})
	old := r.Commit("Second", files{"b": "2"})
	r.publish(topicRef)
	r.Commit("Elsewhere", files{"b": "3"})
	elsewhere := r.publish("refs/heads/other")
	ahead := r.Commit("Ahead", files{"b": "4"})
	r.at(first)
	amended := r.Commit("Amended", files{"b": "5"})
	for _, c := range []struct {
		id, kind string
		dropped  []string
	}{
		{old, "fast-forward", list()}, {elsewhere, "fast-forward", list()}, {ahead, "fast-forward", list()},
		{amended, "rewrite", list(old)}, {first, "rewrite", list(old)}, {main, "rewrite", list(first, old)}, {"", "delete", list(first, old)},
	} {
		u := r.push(topicRef, c.id).Update
		equal(t, "kind", u.Kind, c.kind)
		equal(t, "dropped", u.Dropped, c.dropped)
	}

	r.Git("update-ref", mainRef, old)
	u := r.push(topicRef, first).Update
	equal(t, "a rewind that loses only what main has", fmt.Sprint(u.Kind, u.Dropped), "rewrite[]")
	equal(t, "a rewind of main itself", r.push(mainRef, first).Update.Dropped, list(old))
}

// diverged has a published topic, and a main that has since changed "guarded".
func diverged(t *testing.T) *rig {
	r := newRig(t, files{"guarded": "old", "gone": "x", "app": "1"})
	r.Commit("Work", files{"app": "2"})
	r.publish(topicRef)
	r.at("main")
	r.Commit("Guard", files{"guarded": "new", "gone": testrepos.Deleted, "dir/new": "x"})
	r.publish(mainRef)
	r.at("topic")
	return r
}

func TestTakingInTheDefaultBranchChangesNothing(t *testing.T) {
	r := diverged(t)
	r.Git("merge", "--quiet", "--no-edit", "main")
	equal(t, "changes of a merge", len(r.push(topicRef, r.head()).Changes), 0)
	equal(t, "on the default branch itself", listed(r.push(mainRef, r.head()), "net"), list("modified app"))

	r.at("topic")
	r.Git("rebase", "--quiet", "main")
	in := r.push(topicRef, r.head())
	equal(t, "commit of a rebase", listed(in, r.head()), list("modified app"))
	equal(t, "net of a rebase", listed(in, "net"), list())
}

func TestWhatAMergeAddsOfItsOwn(t *testing.T) {
	r := diverged(t)
	token := testrepos.MadeUpToken()
	r.Git("merge", "--quiet", "--no-commit", "main")
	merge := r.Commit("Merge", files{"guarded": "mine", "extra": token})
	in := r.push(topicRef, merge)
	equal(t, "merge", listed(in, merge), list("added extra", "modified guarded"))
	equal(t, "secrets", secretsIn(in.Changes), "extra:1 github-pat")
}

func TestAMergeThatBringsBackAnOldFileIsSeen(t *testing.T) {
	r := diverged(t)
	stale := r.head()
	r.Git("merge", "--quiet", "--no-edit", "main")
	current := r.publish(topicRef)
	for _, parents := range [][]string{{current, stale}, {stale, current}} {
		in := r.push(topicRef, r.commitOf(stale+"^{tree}", parents...))
		equal(t, "kind", in.Update.Kind, "fast-forward")
		equal(t, "net", listed(in, "net"), list("added gone", "deleted dir/new", "modified guarded"))
	}
}

func TestUndoingTheBranchsOwnEditIsSeen(t *testing.T) {
	r := diverged(t)
	in := r.push(topicRef, r.commitOf("main^{tree}", "topic", "main"))
	equal(t, "net", listed(in, "net"), list("modified app"))
}

func TestAnOctopusMerge(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	var arms []string
	for _, name := range []string{"x", "y", "z"} {
		r.at("main")
		arms = append(arms, r.Commit(name, files{name: name}))
	}
	r.Commit("All", files{"x": "x", "y": "y", "own": "1"})
	merge := r.commitOf("HEAD^{tree}", arms...)
	in := r.push(topicRef, merge)
	equal(t, "commits", commitIDs(in), append(arms, merge))
	equal(t, "merge", listed(in, merge), list("added own"))
}

func TestTags(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	token := testrepos.MadeUpToken()
	tag := func(id, kind, message string) string {
		return r.object("tag", fmt.Sprintf("object %s\ntype %s\ntag v\ntagger Dev <dev@example.com> 1 +0000\n\n%s\n", id, kind, message))
	}
	commit := r.Commit("New", files{"b": "1"})
	in := r.push("refs/tags/v", tag(tag(commit, "commit", "Inner\n"+token), "tag", "Outer"))
	equal(t, "types", in.Update.Type+" "+in.Update.Peeled, "tag commit")
	equal(t, "commits", commitIDs(in), list(commit))
	equal(t, "secrets", in.Update.Secrets, []facts.Secret{{Rule: "github-pat", Line: 2, Where: "tag"}})

	blob := r.object("blob", token)
	equal(t, "a blob", secretsIn(r.push("refs/tags/v", tag(blob, "blob", "x")).Changes), "(blob):1 github-pat")
	in = r.push("refs/tags/v", r.tree([3]string{"100644", "f", blob}))
	equal(t, "a tree", in.Update.Peeled+" "+secretsIn(in.Changes), "tree f:1 github-pat")

	r.Git("update-ref", "refs/tags/v", tag(commit, "commit", "First"))
	equal(t, "another tag of the same commit", r.push("refs/tags/v", tag(commit, "commit", "Second")).Update.Kind, "rewrite")
}

func TestAQuarantineIsRead(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	quarantine := t.TempDir()
	r.Env = append(r.Env, "GIT_OBJECT_DIRECTORY="+quarantine, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+r.repo.ObjectDir())
	tip := r.Commit("Incoming", files{"b": "1"})
	if _, err := r.try(topicRef, tip); err == nil || !strings.Contains(err.Error(), "lacks object") {
		t.Errorf("without the quarantine: %v", err)
	}
	r.repo = r.repo.WithObjects(quarantine)
	equal(t, "net", listed(r.push(topicRef, tip), "net"), list("added b"))
}

func TestAMissingObjectIsAnError(t *testing.T) {
	for _, name := range []string{"HEAD:dir/b", "HEAD:dir", "HEAD^{tree}", "HEAD~"} {
		r := newRig(t, files{"a": "1"})
		r.Commit("One", files{"c": "3"})
		tip := r.Commit("Two", files{"dir/b": "2"})
		id := r.Git("rev-parse", name)
		if err := os.Remove(filepath.Join(r.repo.ObjectDir(), id[:2], id[2:])); err != nil {
			t.Fatal(err)
		}
		if in, err := r.try(topicRef, tip); err == nil || len(in.Changes) > 0 {
			t.Errorf("without %s: %d changes, error %v", name, len(in.Changes), err)
		}
	}
}

func TestLimitsRefuseAndNeverShorten(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	r.Commit("One", files{"b": "1", "c": "1"})
	tip := r.Commit("Two", files{"d": "1"})
	r.options.Limits.PushCommits, r.options.Limits.PushPaths = 2, 3
	equal(t, "changes at the limits", len(r.push(topicRef, tip).Changes), 3)

	refused := func(tip, setting string) {
		t.Helper()
		_, err := r.try(topicRef, tip)
		if limit, ok := errors.AsType[*config.LimitError](err); !ok || limit.Setting != setting {
			t.Errorf("want a refusal by %s, got %v", setting, err)
		}
	}
	r.options.Limits.PushPaths = 2
	refused(tip, "push_paths")
	r.options.Limits.PushCommits = 1
	refused(tip, "push_commits")

	r.options.Limits.PushPaths = 1000
	for _, tree := range []string{r.tree(), r.Git("rev-parse", "main^{tree}")} {
		for range 40 {
			tree = r.tree([3]string{"40000", "a", tree}, [3]string{"40000", "b", tree})
		}
		refused(r.commitOf(tree, "main"), "push_paths")
	}
}

func TestAmbiguousTreesAreRefused(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	blob, other, folder := r.object("blob", "x"), r.object("blob", "y"), r.Git("rev-parse", "main^{tree}")
	for want, entries := range map[string][][3]string{
		"one name twice":    {{"100644", "a", blob}, {"100644", "a", other}},
		"has one name":      {{"120000", "a", blob}, {"100644", "a.b", blob}, {"40000", "a", folder}},
		"not sorted":        {{"100644", "b", blob}, {"100644", "a", blob}},
		"no file can have":  {{"100644", ".github/x", blob}},
		"a name that no":    {{"40000", "..", folder}},
		"is a tree where a": {{"100644", "a", folder}},
		"is a blob where a": {{"40000", "d", blob}},
	} {
		if _, err := r.try(topicRef, r.commitOf(r.tree(entries...), "main")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestRangeAndEach(t *testing.T) {
	r := diverged(t)
	work := r.head()
	r.at("main~")
	side := r.Commit("Side", files{"side": "1"})
	r.at(work)
	r.Git("merge", "--quiet", "--no-edit", side)
	merge := r.head()
	last := r.Commit("Last", files{"app": "3"})

	in, err := change.Range(t.Context(), r.repo, "main", last, r.options)
	equal(t, "error", err, nil)
	equal(t, "commits", commitIDs(in), list(work, side, merge, last))
	equal(t, "net, from the fork", listed(in, "net"), list("added side", "modified app"))

	var seen []string
	err = change.Each(t.Context(), r.repo, "main", last, r.options, func(commit string, in facts.Input) error {
		seen = append(seen, fmt.Sprint(commit, len(in.Commits), listed(in, "net")))
		return nil
	})
	equal(t, "error", err, nil)
	equal(t, "each", seen, list(work+"1 [modified app]", merge+"2 [added side]", last+"1 [modified app]"))
}

func TestEachKeepsOrderOverALongHistory(t *testing.T) {
	r, tip := generate(t, shape{commits: 1, files: 3, newCommits: 250, newFiles: 1})
	var seen []string
	enough := errors.New("enough")
	err := change.Each(t.Context(), r.repo, "main", tip, r.options, func(commit string, in facts.Input) error {
		equal(t, "changes", len(listed(in, commit)), 1)
		if seen = append(seen, commit); len(seen) == 230 {
			return enough
		}
		return nil
	})
	equal(t, "stopped by the visitor", errors.Is(err, enough), true)
	equal(t, "order", seen, strings.Fields(r.Git("rev-list", "--reverse", "main.."+tip))[:230])
}

func TestRepoPolicy(t *testing.T) {
	r := newRig(t, files{".escrow/config.toml": "a", ".escrow/policy/x.rego": "b", ".escrow/README.md": "c", "x.rego": "d"})
	read := func(commit string) map[string][]byte {
		found, err := change.RepoPolicy(t.Context(), r.repo, commit)
		equal(t, "error", err, nil)
		return found
	}
	equal(t, "files", read(r.head()), map[string][]byte{".escrow/config.toml": []byte("a"), ".escrow/policy/x.rego": []byte("b")})
	equal(t, "no commit", len(read("")), 0)
	linked := r.commitOf(r.tree([3]string{git.ModeSymlink, ".escrow", r.object("blob", "elsewhere")}))
	equal(t, "a symlink", string(read(linked)[".escrow/config.toml"]), ".escrow must be a plain folder\n")
	if _, err := change.RepoPolicy(t.Context(), r.repo, strings.Repeat("1", 40)); err == nil {
		t.Error("a missing commit read as one without a policy")
	}
}

func TestSeveralReadersFindWhatOneDoes(t *testing.T) {
	const commits, files = 320, 2
	r, tip := generate(t, shape{commits: 1, files: 120, newCommits: commits, newFiles: files})
	u := change.Update{Ref: topicRef, New: tip, DefaultRef: mainRef}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	alone, err := change.Push(t.Context(), r.repo, u, r.options)
	if err != nil || len(alone.Commits) != commits || len(alone.Changes) < commits*files {
		t.Fatalf("%d commits, %d changes, %v", len(alone.Commits), len(alone.Changes), err)
	}

	runtime.GOMAXPROCS(3)
	r.options.Limits.PushPaths = commits * files
	if shared, err := change.Push(t.Context(), r.repo, u, r.options); err != nil || !reflect.DeepEqual(shared.Commits, alone.Commits) || !reflect.DeepEqual(shared.Changes, alone.Changes) {
		t.Errorf("three readers found other facts than one: %v", err)
	}
	r.options.Limits.PushPaths--
	if _, err := change.Push(t.Context(), r.repo, u, r.options); !errors.As(err, new(*config.LimitError)) {
		t.Errorf("the readers together passed the limit on paths: %v", err)
	}
}
