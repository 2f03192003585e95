package overlay

import (
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

const (
	placeFiles = "files"
	placeIndex = "index"
	placeStash = "stash"
)

// A survey turns a plan into the facts that a push would give.
type survey struct {
	*plan
	ctx     context.Context
	options change.Options

	base, tip string // the work tree's change, as two commits of the checkout's repository
	changes   []facts.Change
	seen      map[version]bool
	forms     map[version][]string // the other blobs that git may store a file as
}

// A version is one content at one path. It is judged once, wherever it is.
type version struct{ path, mode, blob string }

func (d *Door) survey(ctx context.Context, p *plan, known *secrets.Known) (*survey, error) {
	v := &survey{plan: p, ctx: ctx, options: change.Options{Limits: d.boundary.Settings().Limits, Known: known}, seen: map[version]bool{}}
	if p.stage.InPlace {
		return v, nil // its files are in the checkout already
	}
	for _, b := range p.repos[1:] {
		if err := v.pin(b); err != nil {
			return nil, err
		}
	}
	if err := v.addFiles(); err != nil {
		return nil, err
	}
	for _, b := range p.repos {
		if b.IsNew() {
			continue // all its files are new, and have been seen
		}
		if err := errors.Join(v.addRefs(b), v.addIndex(b, b.EndCommit, b.Moves)); err != nil {
			return nil, err
		}
		for _, tree := range b.Trees {
			if err := v.addIndex(b, tree.Commit, tree.Staged); err != nil {
				return nil, err
			}
		}
	}
	for _, known := range p.stage.Known {
		for i, c := range v.changes {
			if c.Path == known.Path && c.NewBlob != "" {
				v.changes[i].Secrets = append(c.Secrets, known.Secret)
			}
		}
	}
	return v, nil
}

func versionOf(c facts.Change) version { return version{string(c.Path), c.NewMode, c.NewBlob} }

func (v *survey) addFiles() (err error) {
	items := v.files(func(it *item) bool { return !it.Ignored })
	if len(items) == 0 {
		return nil
	}
	if v.base, v.tip, err = v.compose(v.ctx, v.withEarlier(slices.Clone(items)), nil, nil); err != nil {
		return err
	}
	changes, err := change.Trees(v.ctx, v.repos[0].repo, v.base, v.tip, v.options)
	if err != nil {
		return err
	}
	byRepo := make([][]facts.Change, len(v.repos))
	for _, c := range changes {
		i := v.stage.repoOf(string(c.Path))
		byRepo[i] = append(byRepo[i], c)
	}
	v.forms = map[version][]string{}
	for i, b := range v.repos {
		v.noteForms(b, items, byRepo[i])
		if err := v.add(b, byRepo[i], placeFiles, b.HeadCommit, b.EndCommit); err != nil {
			return err
		}
	}
	return nil
}

// noteForms takes a file for its LFS pointer or its encrypted form only where the user's
// own attributes filter it. Anywhere else, a task could push a pointer, which shows no rule its
// content, and then write that content unjudged.
func (v *survey) noteForms(b *stagedRepo, items []*item, changes []facts.Change) {
	if len(changes) == 0 || len(b.realTips) == 0 {
		return
	}
	written, names := make(map[text.Raw]facts.Change, len(changes)), make([]string, len(changes))
	for i, c := range changes {
		written[c.Path], names[i] = c, nofollow.Relative(string(c.Path), string(b.Path))
	}
	filters, _ := b.Checkout().Filters(v.ctx, names) // without an answer, each file is judged
	for _, it := range items {
		if c := written[it.Path]; c.NewBlob != "" && it.New.Is(nofollow.File) {
			name, content := nofollow.Relative(string(c.Path), string(b.Path)), v.stage.edit(string(it.Path), it.New, it.merged).Content
			forms := textForms(c.NewBlob, it.New, content)
			// Escrow starts no other filter here, since one may be a script that the task has just changed.
			if filter := filters[name]; filter == "git-crypt" || strings.HasPrefix(filter, "git-crypt-") {
				if id, err := b.Checkout().StoredID(v.ctx, name, io.NewSectionReader(content, 0, content.Size())); err == nil {
					forms = append(forms, id)
				}
			} else if filter != "" {
				forms = append(forms, pointerID(c.NewBlob, it.New))
			}
			v.forms[versionOf(c)] = forms
		}
	}
}

// add keeps the changes that are neither seen yet nor the real remote's own.
// They came about while HEAD or a ref went from base to tip.
func (v *survey) add(b *stagedRepo, changes []facts.Change, place, base, tip string) error {
	changes = slices.DeleteFunc(changes, func(c facts.Change) bool {
		key := versionOf(c)
		seen := v.seen[key]
		v.seen[key] = true
		return seen
	})
	changes, err := b.withoutReal(v.ctx, changes, v.forms, base, tip)
	for _, c := range changes {
		c.Local = &facts.Local{Place: text.Raw(place)}
		v.changes = append(v.changes, c)
	}
	return err
}

// between returns the changes between two commits of a repository, with their
// paths as the checkout has them, less what the user's files hold already.
func (v *survey) between(b *stagedRepo, base, tip string) ([]facts.Change, error) {
	changes, err := change.Trees(v.ctx, b.repo, base, tip, v.options)
	if err != nil {
		return nil, err
	}
	tree, err := nofollow.Open(string(b.Root))
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	changes = slices.DeleteFunc(changes, func(c facts.Change) bool { return checkoutHas(tree, c) })
	for i, c := range changes {
		name := path.Join(string(b.Path), string(c.Path))
		changes[i].Path, changes[i].Folded = text.Raw(name), guarded.Fold(name)
	}
	return changes, nil
}

// addRefs adds what the task's commits change beyond its files. Without it, a
// commit could carry an edit into a branch while the work tree looks harmless.
func (v *survey) addRefs(b *stagedRepo) error {
	tips, err := v.movedTips(b)
	if err != nil || len(tips) == 0 {
		return err
	}
	known := slices.Concat(b.now.Tips(), b.realTips, b.realTags)
	fresh, err := b.repo.SpanCommits(v.ctx, git.Span{Wants: slices.Collect(maps.Keys(tips)), Haves: known})
	if err != nil {
		return err
	}
	for _, tip := range slices.Sorted(maps.Keys(tips)) {
		parents, isFresh := fresh[tip]
		if !isFresh {
			continue
		}
		ends := []string{tip}
		if tips[tip] == placeStash && len(parents) > 1 {
			ends = append(ends, parents[1:]...) // its index and its untracked files
		}
		for _, end := range ends {
			base := firstKnown(fresh, end)
			changes, err := v.between(b, base, end)
			for i := range changes {
				changes[i].Commit = end
			}
			if err := errors.Join(err, v.add(b, changes, tips[tip], base, end)); err != nil {
				return err
			}
		}
	}
	return nil
}

// movedTips returns the commits that the task's moves point to, each with a place.
func (v *survey) movedTips(b *stagedRepo) (map[string]string, error) {
	objects := b.repo.Objects(v.ctx)
	defer objects.Close()
	tips := map[string]string{}
	for _, tree := range b.Trees {
		tips[tree.Commit] = git.KeyHead
	}
	for _, m := range slices.Backward(b.Moves) {
		place := string(m.Key)
		if strings.HasPrefix(place, git.KeyIndex) {
			continue
		} else if place == git.KeyStashes {
			place = placeStash
		}
		for _, id := range gitstate.WantedBy([]git.Move{m}) {
			peeled, err := objects.Stat(id + "^{}")
			if err != nil {
				return nil, err
			} else if peeled.Type == "commit" && tips[peeled.ID] != placeStash {
				tips[peeled.ID] = place
			}
		}
	}
	return tips, nil
}

// firstKnown follows first parents to a commit that is not fresh, or to "".
func firstKnown(fresh map[string][]string, commit string) string {
	for {
		parents, isFresh := fresh[commit]
		if !isFresh {
			return commit
		} else if len(parents) == 0 {
			return ""
		}
		commit = parents[0]
	}
}

// addIndex adds what is staged and is neither in the files nor committed.
func (v *survey) addIndex(b *stagedRepo, commit string, moves []git.Move) error {
	var edits []git.Edit
	for _, m := range moves {
		if edit, ok := indexEdit(m); ok && !v.seen[version{path.Join(string(b.Path), edit.Path), edit.Mode, edit.ID}] {
			edits = append(edits, edit)
		}
	}
	if len(edits) == 0 {
		return nil
	}
	tip, err := b.repo.Compose(v.ctx, git.Draft{Parent: commit, Edits: edits})
	if err != nil {
		return err
	}
	changes, err := v.between(b, commit, tip)
	return errors.Join(err, v.add(b, changes, placeIndex, "", ""))
}
