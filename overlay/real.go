package overlay

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// withoutReal drops the changes whose content a branch of the real remote has
// at that path: it has been judged, or was a person's, when it got there.
// Forms has the other ids that the remote may have a file under.
func (b *stagedRepo) withoutReal(ctx context.Context, changes []facts.Change, forms map[version][]string, base, tip string) ([]facts.Change, error) {
	if len(changes) == 0 || len(b.realTips) == 0 {
		return changes, nil
	}
	objects := b.repo.Objects(ctx)
	defer objects.Close()
	sought, deletions := newSearch(), false
	for _, c := range changes {
		if c.NewBlob != "" {
			sought.add(nofollow.Relative(string(c.Path), string(b.Path)), soughtFile{string(c.Path), c.NewMode, append([]string{c.NewBlob}, forms[versionOf(c)]...)})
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
func (b *stagedRepo) findRealDeletions(ctx context.Context, objects *git.Objects, changes []facts.Change, own git.Span, base string, real map[string]bool) error {
	own.Haves = b.realTips
	commits, err := b.repo.SpanCommits(ctx, own)
	if err != nil {
		return err
	}
	taken := own.Wants
	if len(commits) > 0 {
		// On a branch that forks before base, what base has added since was never there to delete.
		if base == b.HeadCommit && base != "" && b.EndHead != b.Head {
			left, err := b.repo.SpanCommits(ctx, git.Span{Wants: []string{base}, Haves: own.Wants})
			if err != nil {
				return err
			} else if len(left) > 0 {
				base = ""
			}
		}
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
			if found, err := tree.Stat(nofollow.Relative(string(c.Path), string(b.Path))); errors.Is(err, fs.ErrNotExist) || found.Mode == git.ModeTree {
				real[string(c.Path)] = true
			}
		}
	}
	return nil
}

// takenIn returns the parents outside a set of commits that base does not reach.
func (b *stagedRepo) takenIn(ctx context.Context, commits map[string][]string, base string) ([]string, error) {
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
	files   map[string]soughtFile // by name
	folders map[string]*search
	tried   map[string]bool
}

type soughtFile struct {
	label, mode string
	ids         []string // any of them will do
}

func newSearch() *search {
	return &search{files: map[string]soughtFile{}, folders: map[string]*search{}, tried: map[string]bool{}}
}

func (s *search) add(name string, file soughtFile) {
	first, rest, deeper := strings.Cut(name, "/")
	if !deeper {
		s.files[name] = file
		return
	}
	if s.folders[first] == nil {
		s.folders[first] = newSearch()
	}
	s.folders[first].add(rest, file)
}

func (s *search) in(objects *git.Objects, tree string, found map[string]bool) error {
	if s.tried[tree] {
		return nil
	}
	s.tried[tree] = true
	entries, err := objects.TreeByID(tree).List(".")
	for _, e := range entries {
		if file := s.files[e.Name]; file.mode == e.Mode && slices.Contains(file.ids, e.ID) {
			found[file.label] = true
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
func (v *survey) pin(b *stagedRepo) error {
	parent := v.repos[v.stage.repoOf(string(b.Path))]
	objects := parent.repo.Objects(v.ctx)
	defer objects.Close()
	var pinned []string
	for _, commit := range append([]string{parent.now.HeadCommit()}, parent.realTips...) {
		tree, err := objects.Tree(commit)
		if err != nil {
			return err
		}
		if e, _ := tree.Stat(nofollow.Relative(string(b.Path), string(parent.Path))); e.Mode == git.ModeSubmodule && !slices.Contains(pinned, e.ID) {
			pinned = append(pinned, e.ID)
		}
	}
	pinned, err := b.repo.PresentObjects(v.ctx, pinned)
	b.realTips = append(b.realTips, pinned...)
	return err
}

// checkoutHas reports whether the user's own file holds what a change adds, as
// when a task commits the user's edit.
func checkoutHas(tree *nofollow.Folder, c facts.Change) bool {
	n, _ := tree.Look(string(c.Path))
	if !n.Is(nofollow.File) || n.Size < c.Size || gitMode(n) != c.NewMode {
		return false
	}
	if n.Size == c.Size {
		sum := blobHash(c.NewBlob, n.Size)
		_, err := tree.CopyTo(sum, string(c.Path), n.Size)
		return err == nil && hex.EncodeToString(sum.Sum(nil)) == c.NewBlob
	}
	if n.Size > min(2*c.Size, workspace.MaxMerged) {
		return false
	}
	content, err := tree.Read(string(c.Path), n.Size)
	return err == nil && isCRLF(content) && blobID(c.NewBlob, withLF(content)) == c.NewBlob
}
