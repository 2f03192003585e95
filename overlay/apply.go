package overlay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/git-escrow/internal/git"
)

// apply carries out a plan under a journal: files first, refs last.
func (d *Door) apply(ctx context.Context, p *plan, record string) error {
	j := &journal{home: d.home(), Task: p.stage.Task, Record: record, Run: p.stage.Run}
	for _, a := range p.stage.Areas {
		j.Roots = append(j.Roots, a.Root)
	}
	return j.carryOut(ctx, func(ctx context.Context, at *site) error {
		for _, b := range p.benches {
			if b.isNew() || len(b.moves) == 0 {
				continue
			}
			if err := b.supply(ctx, b.checkout().Repo(), b.moves); err != nil {
				return err
			}
			j.Repos = append(j.Repos, repoMoves{b.repoPlace, b.moves})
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
	name string
}

// prepare lists an area's steps and makes their new files.
func (p *plan) prepare(ctx context.Context, at *site, root int) error {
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
			names[it] = newName(len(at.Steps))
			at.Steps = append(at.Steps, step{Root: root, Path: it.Path})
		}
		if it.New != nil {
			pieces = append(pieces, piece{it, names[it]})
		}
	}
	if err := p.build(ctx, at.scratches[root], pieces); err != nil {
		return err
	}
	for n := first; n < len(at.Steps); n++ {
		s := &at.Steps[n]
		var wasErr, willErr error
		s.Was, wasErr = at.trees[root].fingerprint(string(s.Path))
		s.Will, willErr = at.scratches[root].fingerprint(newName(n))
		if err := errors.Join(wasErr, willErr); err != nil {
			return err
		}
	}
	for _, it := range slices.Backward(items) {
		if it.fate == setMode {
			at.Steps = append(at.Steps, step{Root: root, Path: it.Path, Modes: &[2]uint32{it.now.Perm, it.New.Perm}})
		}
	}
	return confirm(at.trees[root], items)
}

// confirm checks that the fingerprints were taken of what the plan saw.
func confirm(tree *folder, items []*item) error {
	tree.forget()
	for _, it := range items {
		if it.fate != replace || it.inside() && it.now == nil {
			continue
		}
		now, err := lookInCheckout(tree, string(it.Path))
		if err != nil {
			return err
		}
		if !now.sameStamp(it.now) && (!now.is(kindRepository) || !it.now.is(kindRepository) || now.Sum != it.now.Sum) {
			return justChanged(string(it.Path))
		}
	}
	return nil
}

// build makes pieces durably. Folders get their modes last, since a mode may
// forbid writing.
func (p *plan) build(ctx context.Context, scratch *folder, pieces []piece) error {
	var folders, others []piece
	for _, next := range pieces {
		if !next.New.is(kindFolder) {
			others = append(others, next)
			continue
		}
		if err := scratch.mkdir(next.name); err != nil {
			return err
		}
		folders = append(folders, next)
	}
	var workers errgroup.Group
	for share := range slices.Chunk(others, fewFiles+len(others)/min(runtime.GOMAXPROCS(0), 8)) {
		own, err := scratch.below(".")
		if err != nil {
			return errors.Join(err, workers.Wait())
		}
		workers.Go(func() error {
			defer own.close()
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
		if err := scratch.chmod(next.name, next.New.Perm); err != nil {
			return err
		}
	}
	names := []string{"."}
	for _, next := range pieces {
		names = append(names, next.name)
	}
	return scratch.syncPaths(names)
}

func (p *plan) buildOne(ctx context.Context, scratch *folder, next piece) error {
	n := *next.New
	switch n.Kind {
	case kindLink:
		return scratch.symlink(next.name, string(n.Link))
	case kindRepository:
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
	return scratch.create(next.name, &n, content)
}

// buildRepo makes a nested repository anew from its objects and state, so that
// it has none of the task's hooks or settings.
func (p *plan) buildRepo(ctx context.Context, scratch *folder, next piece) error {
	b := p.benches[p.stage.repoOf(string(next.Path))]
	holder := "repo-" + sumOf([]byte(next.Path))[:12]
	if err := scratch.mkdir(holder); err != nil {
		return err
	}
	made, err := git.InitCheckout(ctx, filepath.Join(scratch.root, holder), b.Format)
	if err != nil {
		return err
	}
	if err := writeShallow(made.GitDir, b.Shallow); err != nil {
		return err
	}
	if err := b.supply(ctx, made.Repo(), b.moves); err != nil {
		return err
	}
	if err := made.ApplyMoves(ctx, "escrow: task "+p.stage.Task, b.moves); err != nil {
		return err
	}
	target, err := scratch.below(".")
	if err != nil {
		return err
	}
	defer target.close()
	return scratch.move(holder+"/.git", target, next.name)
}
