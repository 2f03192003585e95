package overlay

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/git"
)

const (
	baselineVersion = 1
	// maxMerged is the size of the largest file that two edits are merged in.
	maxMerged = 8 << 20
	// maxSaved bounds the uncommitted content that a baseline keeps for merging.
	maxSaved = 64 << 20
)

// A baseline is the checkout as the task found it. The lower layer is no
// snapshot, so only this tells the user's changes from the task's.
type baseline struct {
	Version int
	Tree    *snapshot
	Repos   []startRepo // the checkout, then those nested in it, outer before inner
}

// A snapshot is a path at the start of the task.
type snapshot struct {
	Node     node
	Children map[string]*snapshot

	Blob    string // the index has the content under this id, or else
	Saved   bool   // Content is the content
	Content []byte
}

type startRepo struct {
	Path     string
	Checkout git.Checkout
	State    git.LocalState
	Rules    git.IgnoreRules
}

func (s *snapshot) child(name string) *snapshot {
	if s == nil {
		return nil
	}
	return s.Children[name]
}

func (s *snapshot) find(name string) *snapshot {
	if name == "." {
		return s
	}
	for part := range strings.SplitSeq(name, "/") {
		s = s.child(part)
	}
	return s
}

func (s *snapshot) node() *node {
	if s == nil {
		return nil
	}
	n := s.Node
	return &n
}

// repoOf returns the innermost repository that a path is in.
func (b *baseline) repoOf(name string) *startRepo {
	for i := len(b.Repos) - 1; ; i-- {
		if i == 0 || strings.HasPrefix(name, b.Repos[i].Path+"/") {
			return &b.Repos[i]
		}
	}
}

// startBaseline sets w.start. A new overlay's baseline is taken while the task
// runs, and a task that ends at once with no change never pays for it.
func (w *Workspace) startBaseline(ctx context.Context) error {
	needed, done := make(chan struct{}), make(chan struct{})
	var taken *baseline
	var err error
	w.refsRead = make(chan struct{})
	w.start = sync.OnceValues(func() (*baseline, error) {
		close(needed)
		if <-done; err != nil {
			return nil, fmt.Errorf("cannot read the checkout: %w", err)
		}
		return taken, nil
	})
	go func() {
		defer close(done)
		var refs git.LocalState
		refs, err = w.checkout.LocalRefs(ctx)
		close(w.refsRead)
		select {
		case <-needed:
		case <-time.After(50 * time.Millisecond):
		}
		if err = errors.Join(err, ctx.Err()); err == nil {
			taken, err = w.takeBaseline(ctx, refs)
		}
	}()
	if !w.resumed && !w.task.InPlace {
		return nil
	}
	_, failed := w.start()
	return failed
}

func (w *Workspace) takeBaseline(ctx context.Context, refs git.LocalState) (*baseline, error) {
	file := filepath.Join(w.dir, "baseline")
	earlier, err := readBaseline(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	walk := &walker{ctx: ctx, since: w.state.Since}
	if earlier != nil || w.task.InPlace {
		walk.since = 0 // the task has not started yet
	}
	taken, err := walk.checkout(w.checkout, refs)
	if err != nil {
		return nil, err
	}
	if w.task.InPlace {
		for _, repo := range taken.Repos {
			if under(repo.Checkout.GitDir, w.checkout.Root) {
				w.addLayer(repo.Checkout.GitDir)
			}
		}
	}
	if earlier != nil {
		if err := w.carryOver(earlier, taken); err != nil {
			return nil, err
		}
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(taken); err != nil {
		return nil, err
	}
	return taken, replaceFile(file, encoded.Bytes(), false)
}

func readBaseline(name string) (*baseline, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	b := &baseline{}
	if err := gob.NewDecoder(bytes.NewReader(content)).Decode(b); err != nil || b.Version != baselineVersion || len(b.Repos) == 0 {
		return nil, fmt.Errorf("%q is damaged, or is of a newer git-escrow; upgrade git-escrow, or discard the task", name)
	}
	return b, nil
}

// carryOver makes a resumed task's baseline: the earlier one for what the task
// has written, and today's for what it will now see as the user left it. The
// ignore rules stay those of the first run.
func (w *Workspace) carryOver(earlier, now *baseline) error {
	if upper, err := openFolder(w.upperOf(w.checkout.Root)); err == nil {
		keepWritten(upper, ".", earlier.Tree, now.Tree)
		upper.close()
	}
	for i := range now.Repos {
		repo := &now.Repos[i]
		for _, before := range earlier.Repos {
			if before.Path != repo.Path {
				continue
			}
			repo.Rules = before.Rules
			if err := w.keepHead(&repo.Checkout, before.State, repo.State); err != nil {
				return err
			}
			wrote := w.writtenKeys(&repo.Checkout)
			for _, move := range differences(repo.State, before.State) {
				if key := string(move.Key); wrote(key) {
					repo.State[key] = string(move.New)
				}
			}
		}
	}
	return nil
}

func keepWritten(upper *folder, dir string, earlier, now *snapshot) {
	names, err := upper.list(dir)
	if err != nil || isOpaque(upper, dir) {
		*now = *earlier
		return
	}
	if now.Node = earlier.Node; now.Children == nil {
		now.Children = map[string]*snapshot{}
	}
	for _, name := range names {
		before, after := earlier.child(name), now.child(name)
		switch {
		case before == nil:
			delete(now.Children, name)
		case before.node().is(kindFolder) && after.node().is(kindFolder):
			keepWritten(upper, path.Join(dir, name), before, after)
		default:
			now.Children[name] = before
		}
	}
}
