package overlay

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
)

// withoutReal drops the changes whose content a branch of the real remote has
// at that path: it has been judged, or was a person's, when it got there.
func (b *bench) withoutReal(ctx context.Context, changes []facts.Change, base, tip string) ([]facts.Change, error) {
	if len(changes) == 0 || len(b.realTips) == 0 {
		return changes, nil
	}
	objects := b.repo.Objects(ctx)
	defer objects.Close()
	sought, deletions := newSearch(), false
	for _, c := range changes {
		if c.NewBlob != "" {
			sought.add(relative(string(c.Path), string(b.Path)), string(c.Path), c.NewMode+c.NewBlob)
		}
		deletions = deletions || c.NewBlob == ""
	}
	real := map[string]bool{}
	for _, commit := range b.realTips {
		if len(sought.files)+len(sought.folders) == 0 {
			break
		}
		tree, err := objects.Tree(commit)
		if err == nil {
			err = sought.in(objects, tree.ID, real)
		}
		if err != nil {
			return nil, err
		}
	}
	if deletions && base != tip && tip != "" {
		if err := b.findRealDeletions(ctx, objects, changes, git.Span{Wants: []string{tip}}, base, real); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(changes, func(c facts.Change) bool { return real[string(c.Path)] }), nil
}

// findRealDeletions marks the deletions that came with commits of the real
// remote. That some branch lacks a path is not enough: most paths are missing somewhere.
func (b *bench) findRealDeletions(ctx context.Context, objects *git.Objects, changes []facts.Change, own git.Span, base string, real map[string]bool) error {
	own.Haves = b.realTips
	commits, err := b.repo.SpanCommits(ctx, own)
	if err != nil {
		return err
	}
	taken := own.Wants
	if len(commits) > 0 {
		if taken, err = b.takenIn(ctx, commits, base); err != nil {
			return err
		}
	}
	for _, commit := range taken {
		tree, err := objects.Tree(commit)
		if err != nil {
			return err
		}
		for _, c := range changes {
			if c.NewBlob != "" {
				continue
			}
			if found, err := tree.Stat(relative(string(c.Path), string(b.Path))); errors.Is(err, fs.ErrNotExist) || found.Mode == git.ModeTree {
				real[string(c.Path)] = true
			}
		}
	}
	return nil
}

// takenIn returns the parents outside a set of commits that base does not reach.
func (b *bench) takenIn(ctx context.Context, commits map[string][]string, base string) ([]string, error) {
	var edge git.Span
	for _, parents := range commits {
		for _, parent := range parents {
			if _, own := commits[parent]; !own {
				edge.Wants = append(edge.Wants, parent)
			}
		}
	}
	if base != "" {
		edge.Haves = []string{base}
	}
	fresh, err := b.repo.SpanCommits(ctx, edge)
	return slices.DeleteFunc(edge.Wants, func(id string) bool { _, ok := fresh[id]; return !ok }), err
}

// A search looks for contents at paths below one folder. It reads each tree
// once, so that many branches that share their folders cost little.
type search struct {
	files   map[string][2]string // by name: the label to report, and the mode and id
	folders map[string]*search
	tried   map[string]bool
}

func newSearch() *search {
	return &search{files: map[string][2]string{}, folders: map[string]*search{}, tried: map[string]bool{}}
}

func (s *search) add(name, label, content string) {
	first, rest, deeper := strings.Cut(name, "/")
	if !deeper {
		s.files[name] = [2]string{label, content}
		return
	}
	if s.folders[first] == nil {
		s.folders[first] = newSearch()
	}
	s.folders[first].add(rest, label, content)
}

func (s *search) in(objects *git.Objects, tree string, found map[string]bool) error {
	if s.tried[tree] {
		return nil
	}
	s.tried[tree] = true
	entries, err := objects.TreeByID(tree).List(".")
	for _, e := range entries {
		if file := s.files[e.Name]; file[1] == e.Mode+e.ID {
			found[file[0]] = true
			delete(s.files, e.Name)
		} else if below := s.folders[e.Name]; below != nil && e.Mode == git.ModeTree {
			if err := below.in(objects, e.ID, found); err != nil {
				return err
			} else if len(below.files)+len(below.folders) == 0 {
				delete(s.folders, e.Name)
			}
		}
	}
	return err
}

// pin counts as a nested repository's real commits those that its parent's
// real branches, or the user's own HEAD, record for it as a submodule.
func (v *survey) pin(b *bench) error {
	parent := v.benches[v.stage.repoOf(string(b.Path))]
	objects := parent.repo.Objects(v.ctx)
	defer objects.Close()
	var pinned []string
	for _, commit := range append([]string{parent.now.HeadCommit()}, parent.realTips...) {
		tree, err := objects.Tree(commit)
		if err != nil {
			return err
		}
		if e, _ := tree.Stat(relative(string(b.Path), string(parent.Path))); e.Mode == git.ModeSubmodule && !slices.Contains(pinned, e.ID) {
			pinned = append(pinned, e.ID)
		}
	}
	pinned, err := b.repo.PresentObjects(v.ctx, pinned)
	b.realTips = append(b.realTips, pinned...)
	return err
}

// checkoutHas reports whether the user's own file holds what a change adds, as
// when a task commits the user's edit.
func checkoutHas(tree *folder, c facts.Change) bool {
	n, _ := tree.look(string(c.Path))
	if !n.is(kindFile) || n.Size != c.Size || gitMode(n) != c.NewMode {
		return false
	}
	hash := sha1.New()
	if len(c.NewBlob) > 2*sha1.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00", n.Size)
	_, err := tree.copyTo(hash, string(c.Path), n.Size)
	return err == nil && hex.EncodeToString(hash.Sum(nil)) == c.NewBlob
}
