package overlay

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// Exhibit shows the change of the work tree, with the ignored files that a
// rule may object to. What only a commit or the index holds is shown below a
// folder that names the place, such as "(refs/heads/topic)".
func (d *Door) Exhibit(ctx context.Context, r *ledger.Record) (*boundary.Exhibit, error) {
	s, err := d.openStage(ctx, r)
	if err != nil {
		return nil, err
	}
	defer s.close()
	p, err := d.plan(ctx, s, false)
	if err != nil {
		return nil, err
	}
	v, err := d.survey(ctx, p, nil)
	if err != nil {
		return nil, err
	}
	files := v.facts()
	if r.State == ledger.Released {
		p.asStaged()
	}
	notable := map[text.Raw]bool{}
	for _, ignored := range files.Ignored {
		notable[ignored.Path] = true
	}
	for _, linked := range files.Linked {
		notable[linked.Path] = true
	}
	shown := func(it *item) bool {
		return !it.Ignored || notable[it.Path] || slices.Contains(files.GitFiles, it.Path) ||
			path.Base(string(it.Path)) == "config" && slices.Contains(files.Repositories, text.Raw(path.Dir(string(it.Path))))
	}
	before, after, err := v.elsewhere()
	if err != nil {
		return nil, err
	}
	exhibit := &boundary.Exhibit{Repo: p.benches[0].repo, Text: secrets.Redact(p.summary(shown))}
	exhibit.Base, exhibit.Tip, err = p.compose(ctx, p.files(shown), before, after)
	return exhibit, err
}

// asStaged makes the plan show the work tree's changes as the task made them.
func (p *plan) asStaged() {
	for i, e := range p.stage.Areas[0].Entries {
		p.areas[0][i] = &item{entry: e, fate: replace}
	}
}

// elsewhere returns the changes that are not in the work tree, as edits.
func (v *survey) elsewhere() (before, after []git.Edit, err error) {
	readers := map[*bench]*git.Objects{}
	side := func(c facts.Change, mode, id string) git.Edit {
		edit := git.Edit{Path: fmt.Sprintf("(%s)/%s", c.Local.Place, c.Path), Mode: mode, ID: id}
		b := v.benches[v.stage.repoOf(string(c.Path))]
		if b == v.benches[0] || mode == "" || mode == git.ModeSubmodule || err != nil {
			return edit
		}
		// The checkout's own repository lacks a nested one's objects.
		if readers[b] == nil {
			readers[b] = b.repo.Objects(v.ctx)
		}
		var content []byte
		_, content, err = readers[b].Read(id, int64(v.options.Limits.PushSize))
		edit.ID, edit.Content = "", io.NewSectionReader(strings.NewReader(string(content)), 0, int64(len(content)))
		return edit
	}
	for _, c := range v.changes {
		if c.Local.Place != placeFiles {
			before, after = append(before, side(c, c.OldMode, c.OldBlob)), append(after, side(c, c.NewMode, c.NewBlob))
		}
	}
	for _, reader := range readers {
		reader.Close()
	}
	return before, after, err
}

// summary says what the diff does not show.
func (p *plan) summary(shown func(*item) bool) string {
	var lines, folders []string
	hidden := p.files(func(it *item) bool { return !shown(it) })
	for _, it := range hidden {
		if top, _, _ := strings.Cut(string(it.Path), "/"); len(folders) == 0 || folders[len(folders)-1] != top {
			folders = append(folders, top)
		}
	}
	if len(hidden) > 0 {
		lines = append(lines, fmt.Sprintf("%s, not shown: %s", text.Count(len(hidden), "ignored file"), few(folders)))
	}
	for _, repo := range p.stage.Repos {
		prefix := strings.TrimPrefix(string(repo.Path)+": ", ".: ")
		if repo.isNew() {
			lines = append(lines, prefix+"a new repository, made without the task's hooks and settings")
			continue
		}
		for _, line := range describeMoves(repo.Moves) {
			lines = append(lines, prefix+line)
		}
	}
	for i := range lines {
		lines[i] = text.Line(lines[i]) + "\n"
	}
	return strings.Join(lines, "")
}

func describeMoves(moves []git.Move) (lines []string) {
	short := func(value text.Raw) string {
		if git.IsID(string(value)) {
			return text.Short(string(value))
		}
		return strings.TrimPrefix(string(value), "refs/heads/")
	}
	staged := 0
	for _, m := range moves {
		key := string(m.Key)
		name := strings.NewReplacer("refs/heads/", "branch ", "refs/tags/", "tag ", git.KeyUpstream, "upstream of ").Replace(key)
		switch {
		case strings.HasPrefix(key, git.KeyIndex):
			staged++
		case key == git.KeyStashes:
			lines = append(lines, fmt.Sprintf("stashes: %d, from %d", len(git.StashList(string(m.New))), len(git.StashList(string(m.Old)))))
		case m.Old == "":
			lines = append(lines, fmt.Sprintf("%s: new, %s", name, short(m.New)))
		case m.New == "":
			lines = append(lines, fmt.Sprintf("%s: deleted, was %s", name, short(m.Old)))
		default:
			lines = append(lines, fmt.Sprintf("%s: %s -> %s", name, short(m.Old), short(m.New)))
		}
	}
	if staged > 0 {
		lines = append(lines, "index: "+text.Count(staged, "path"))
	}
	return lines
}

// Edits returns a task's own changes to the files that are not ignored, with
// no merge and nothing that only a commit holds: what a patch should have.
func (d *Door) Edits(ctx context.Context, r *ledger.Record) (*boundary.Exhibit, error) {
	s, err := d.openStage(ctx, r)
	if err != nil {
		return nil, err
	}
	defer s.close()
	p, err := d.plan(ctx, s, false)
	if err != nil {
		return nil, err
	}
	p.asStaged()
	edits := &boundary.Exhibit{Repo: p.benches[0].repo}
	edits.Base, edits.Tip, err = p.compose(ctx, p.files(func(it *item) bool { return !it.Ignored }), nil, nil)
	return edits, err
}
