package overlay

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts/guarded"
	roles "example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/stored"
	"example.com/git-escrow/overlay/internal/workspace"
)

// checkpointPause is how stale the stored record may be. After a kill, what had
// landed since is found on both sides, and so is no change.
const checkpointPause = 10 * time.Second

// agreed is what a live task and its checkout have settled since the task began,
// besides the files, which the workspace's own record follows.
type agreed struct {
	// Git has the keys of each repository's state that have changed; "" for one that is gone.
	Git map[string]git.LocalState
	// Logged has the entries of its reflogs that the checkout has been given.
	Logged map[string][]git.LogEntry
	// First has what each file that has landed unasked was at the start: nothing, if it has no kind.
	First map[string]nofollow.Node

	states map[string]git.LocalState // whole
	stored time.Time
}

func agreedFile(dir string) string { return filepath.Join(dir, "agreed") }

func readAgreed(dir string) (*agreed, error) {
	a := &agreed{Git: map[string]git.LocalState{}, Logged: map[string][]git.LogEntry{}, First: map[string]nofollow.Node{}, states: map[string]git.LocalState{}}
	content, err := os.ReadFile(agreedFile(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return a, nil
	}
	return a, errors.Join(err, gob.NewDecoder(bytes.NewReader(content)).Decode(a))
}

func (w *Workspace) checkpoint(now bool) error {
	if !now && time.Since(w.agreed.stored) < checkpointPause {
		return nil
	}
	w.agreed.stored = time.Now()
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(w.agreed); err != nil {
		return err
	}
	return errors.Join(stored.Replace(agreedFile(w.dir), encoded.Bytes(), true), w.copy.Checkpoint())
}

// agreedState returns the git state that the task's changes start from. The caller must not change it.
func (w *Workspace) agreedState(ctx context.Context, repo *workspace.Repo) (git.LocalState, error) {
	if w.agreed.states[repo.Path] == nil {
		state, err := w.copy.Base(repo).LocalState(ctx)
		if err != nil {
			return nil, err
		}
		maps.Copy(state, w.agreed.Git[repo.Path])
		maps.DeleteFunc(state, func(_, value string) bool { return value == "" })
		w.agreed.states[repo.Path] = state
	}
	return w.agreed.states[repo.Path], nil
}

// agreeOnMoves notes moves that both sides have now.
func (a *agreed) agreeOnMoves(repo string, moves []git.Move) {
	if a.Git[repo] == nil {
		a.Git[repo] = git.LocalState{}
	}
	for _, m := range moves {
		key := string(m.Key)
		if a.Git[repo][key], a.states[repo][key] = string(m.New), string(m.New); m.New == "" {
			delete(a.states[repo], key)
		}
	}
}

// agreeOnFile notes a version that both sides have had. Content, unless it is nil, is kept for a merge.
func (w *Workspace) agreeOnFile(name string, n, copied, original *nofollow.Node, content []byte) {
	if old := w.copy.Tree.Find(name).Node(); old != nil && old.Sum != "" && old.Sum != w.agreed.First[name].Sum && (n == nil || n.Sum != old.Sum) {
		w.copy.Unsave(old.Sum)
	}
	if content != nil {
		_ = w.copy.Save(content) // without it, two edits of the file do not merge
	}
	w.copy.Agree(name, n, copied, original)
}

// storeEarlier adds to a stage what it takes to judge its changes against the
// task's start: their first versions, the deletions so far, and the changes so far
// of files that say how others are run.
func (g *stager) storeEarlier() error {
	changed := map[string]bool{}
	for _, e := range g.stage.Areas[0].Entries {
		changed[string(e.Path)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(g.agreed.First)) {
		first, last := g.agreed.First[name], g.copy.Tree.Find(name).Node()
		if !changed[name] && last.IsBlob() && !strings.Contains("/"+name, "/.") && roles.Role(guarded.Fold(name)) == "" {
			continue
		}
		e := entry{Path: text.Raw(name)}
		var oldErr, newErr error
		e.Old, oldErr = g.storeVersion(name, &first)
		e.New, newErr = g.storeVersion(name, last)
		if err := errors.Join(oldErr, newErr); err != nil {
			return err
		}
		g.stage.Earlier = append(g.stage.Earlier, e)
	}
	return nil
}

// storeVersion returns a file or a symlink as the stage holds it. One that is no longer to be had is empty.
func (g *stager) storeVersion(name string, n *nofollow.Node) (*nofollow.Node, error) {
	switch {
	case n.Is(nofollow.Link):
		return &nofollow.Node{Kind: nofollow.Link, Link: n.Link}, nil
	case n.Is(nofollow.File):
		content, _ := g.contentOf(name, n)
		return g.data.node(n.Perm, content)
	}
	return nil, nil
}

// withEarlier returns the items as changes since the task's start, with the earlier ones that bear on them.
func (p *plan) withEarlier(items []*item) []*item {
	at := map[text.Raw]int{}
	for i, it := range items {
		at[it.Path] = i
	}
	for _, e := range p.stage.Earlier {
		if i, changes := at[e.Path]; !changes {
			items = append(items, &item{entry: e, fate: replace})
		} else if whole := *items[i]; whole.merged == nil {
			whole.Old, items[i] = e.Old, &whole
		}
	}
	return items
}

// rulesAtStart returns a file of ignore rules as the task found it, and whether it was there.
func (g *stager) rulesAtStart(file string) (rules []byte, found bool) {
	n := g.copy.Tree.Find(file).Node()
	if first, changed := g.agreed.First[file]; changed {
		n = &first
	}
	if !n.Is(nofollow.File) {
		return nil, false
	}
	if rules, known := g.contentOf(file, n); known {
		return rules, true
	}
	return []byte("!*\n"), true // in doubt a file is judged
}
