package overlay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/journal"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// apply carries out a plan under a journal: files first, refs last.
func (d *Door) apply(ctx context.Context, p *plan, record string) error {
	j := &journal.Journal{Home: d.home(), Task: p.stage.Task, Record: record, Run: p.stage.Run, Checkout: p.stage.Checkout}
	for _, a := range p.stage.Areas {
		j.Roots = append(j.Roots, a.Root)
	}
	return j.CarryOut(ctx, func(ctx context.Context, at *journal.Opened) error {
		for _, b := range p.repos {
			if b.IsNew() || len(b.moves)+len(b.reflog)+len(b.Trees) == 0 {
				continue
			}
			if err := b.supply(ctx, b.Checkout().Repo(), b.wanted(b.moves)); err != nil {
				return err
			}
			j.Repos = append(j.Repos, journal.RepoMoves{Place: b.Place, Moves: b.moves, Reflog: b.reflog})
		}
		for root := range p.areas {
			if err := p.prepare(ctx, at, root); err != nil {
				return err
			}
		}
		return nil
	})
}

// A piece is an item and where it is made in the scratch folder.
type piece struct {
	*item
	name   string
	prefix string // its area's
}

// prepare lists an area's steps and makes their new files.
func (p *plan) prepare(ctx context.Context, at *journal.Opened, root int) error {
	first, items := len(at.Steps), p.areas[root]
	names := map[*item]string{}
	var pieces []piece
	for _, it := range items {
		switch {
		case it.fate != replace:
			continue
		case it.inside():
			names[it] = path.Join(names[it.parent], path.Base(string(it.Path)))
		default:
			names[it] = journal.NewName(len(at.Steps))
			at.Steps = append(at.Steps, journal.Step{Root: root, Path: it.Path})
		}
		if it.New != nil {
			pieces = append(pieces, piece{it, names[it], p.stage.Areas[root].prefix()})
		}
	}
	if err := p.build(ctx, at.Scratches[root], pieces); err != nil {
		return err
	}
	for n := first; n < len(at.Steps); n++ {
		s := &at.Steps[n]
		var wasErr, willErr error
		s.Was, wasErr = at.Trees[root].Fingerprint(string(s.Path))
		s.Will, willErr = at.Scratches[root].Fingerprint(journal.NewName(n))
		if err := errors.Join(wasErr, willErr); err != nil {
			return err
		}
	}
	for _, it := range slices.Backward(items) {
		if it.fate == setMode {
			at.Steps = append(at.Steps, journal.Step{Root: root, Path: it.Path, Modes: &[2]uint32{it.now.Perm, it.New.Perm}})
		}
	}
	return confirm(at.Trees[root], items)
}

// confirm checks that the fingerprints were taken of what the plan saw.
func confirm(tree *nofollow.Folder, items []*item) error {
	tree.Forget()
	for _, it := range items {
		if it.fate != replace || it.inside() && it.now == nil {
			continue
		}
		now, err := tree.LookInCheckout(string(it.Path))
		if err != nil {
			return err
		}
		if !now.SameStamp(it.now) && (!now.Is(nofollow.Repository) || !it.now.Is(nofollow.Repository) || now.Sum != it.now.Sum) {
			return journal.JustChanged(string(it.Path))
		}
	}
	return nil
}

// build makes pieces durably. Folders get their modes last, since a mode may
// forbid writing.
func (p *plan) build(ctx context.Context, scratch *nofollow.Folder, pieces []piece) error {
	var folders, others []piece
	for _, next := range pieces {
		if !next.New.Is(nofollow.Dir) {
			others = append(others, next)
			continue
		}
		if err := scratch.Mkdir(next.name); err != nil {
			return err
		}
		folders = append(folders, next)
	}
	var workers errgroup.Group
	for share := range slices.Chunk(others, nofollow.FewFiles+len(others)/min(runtime.GOMAXPROCS(0), 8)) {
		own, err := scratch.Below(".")
		if err != nil {
			return errors.Join(err, workers.Wait())
		}
		workers.Go(func() error {
			defer own.Close()
			for _, next := range share {
				if err := errors.Join(ctx.Err(), p.buildOne(ctx, own, next)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	for _, next := range slices.Backward(folders) {
		if err := scratch.Chmod(next.name, next.New.Perm); err != nil {
			return err
		}
	}
	names := []string{"."}
	for _, next := range pieces {
		names = append(names, next.name)
	}
	return scratch.SyncPaths(names)
}

func (p *plan) buildOne(ctx context.Context, scratch *nofollow.Folder, next piece) error {
	n := *next.New
	switch n.Kind {
	case nofollow.Link:
		return scratch.Symlink(next.name, string(n.Link))
	case nofollow.Repository:
		return p.buildRepo(ctx, scratch, next)
	}
	// A source must be newer than what the user has built while it was held.
	if !next.Ignored {
		n.Mtime = 0
	}
	var content io.Reader = p.stage.content(&n)
	if next.merged != nil {
		content = bytes.NewReader(next.merged)
	}
	return scratch.Create(next.name, &n, content)
}

// buildRepo makes a nested repository anew from its objects and state, so that
// it has none of the task's hooks, and of its settings only the remotes.
func (p *plan) buildRepo(ctx context.Context, scratch *nofollow.Folder, next piece) error {
	b := p.repos[p.stage.repoOf(next.prefix+string(next.Path))]
	holder := "repo-" + nofollow.SumOf([]byte(next.Path))[:12]
	if err := scratch.Mkdir(holder); err != nil {
		return err
	}
	made, err := git.InitCheckout(ctx, scratch.Path(holder), b.Format)
	if err != nil {
		return err
	}
	if err := writeShallow(made.GitDir, b.Shallow); err != nil {
		return err
	}
	if err := b.supply(ctx, made.Repo(), b.wanted(b.moves)); err != nil {
		return err
	}
	if err := made.ApplyMoves(ctx, "escrow: task "+p.stage.Task, b.moves); err != nil {
		return err
	}
	if err := made.AddToReflogs(ctx, "escrow: task "+p.stage.Task, b.reflog); err != nil {
		return err
	}
	if err := nofollow.SyncTree(made.GitDir); err != nil {
		return err
	}
	target, err := scratch.Below(".")
	if err != nil {
		return err
	}
	defer target.Close()
	return scratch.Move(holder+"/.git", target, next.name)
}
