package overlay

import (
	"context"
	"errors"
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
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// Preview shows the change of the work tree, with the ignored files that a
// rule may object to. What is elsewhere is shown below a folder that names the
// place: "(refs/heads/topic)" for what only a commit holds, "(beside)" for what
// is beside the checkout, and "(yours)" for the user's side of a conflict.
func (d *Door) Preview(ctx context.Context, r *ledger.Record) (*boundary.Preview, error) {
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
	for _, more := range []func(context.Context) (before, after []git.Edit, err error){p.beside, p.usersSide} {
		from, to, err := more(ctx)
		if before, after = append(before, from...), append(after, to...); err != nil {
			return nil, err
		}
	}
	preview := &boundary.Preview{Repo: p.repos[0].repo, Text: secrets.Redact(p.summary(shown))}
	preview.Base, preview.Tip, err = p.compose(ctx, p.files(shown), before, after)
	return preview, err
}

// asStaged makes the plan show the work tree's changes as the task made them.
func (p *plan) asStaged() {
	for i, e := range p.stage.Areas[0].Entries {
		p.areas[0][i] = &item{entry: e, fate: replace}
	}
}

// elsewhere returns the changes that are not in the work tree, as edits.
func (v *survey) elsewhere() (before, after []git.Edit, err error) {
	readers := map[*stagedRepo]*git.Objects{}
	side := func(c facts.Change, mode, id string) git.Edit {
		edit := git.Edit{Path: fmt.Sprintf("(%s)/%s", c.Local.Place, c.Path), Mode: mode, ID: id}
		b := v.repos[v.stage.repoOf(string(c.Path))]
		if b == v.repos[0] || mode == "" || mode == git.ModeSubmodule || err != nil {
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

// beside returns what is made beside the checkout, as edits. An added work tree is set against its commit.
func (p *plan) beside(ctx context.Context) (before, after []git.Edit, err error) {
	for _, tree := range p.stage.Repos[0].Trees {
		if name, beside := strings.CutPrefix(string(tree.Path), "../"); beside {
			id, err := p.repos[0].repo.Resolve(ctx, tree.Commit+"^{tree}")
			if err != nil {
				return nil, nil, err
			}
			before, after = append(before, git.Edit{Path: "(beside)/" + name, Mode: git.ModeTree, ID: id}), append(after, git.Edit{Path: "(beside)/" + name})
		}
	}
	for _, a := range p.stage.Areas {
		for _, e := range a.Entries {
			if a.Beside && e.New.IsBlob() && !e.Ignored {
				after, err = append(after, p.stage.edit("(beside)/"+string(e.Path), e.New, nil)), errors.Join(err, p.stage.verify(e.New))
			}
		}
	}
	return before, after, err
}

// usersSide returns what the user has done to the files that are in conflict, as edits.
func (p *plan) usersSide(context.Context) (before, after []git.Edit, err error) {
	tree, err := nofollow.Open(p.stage.root())
	if err != nil {
		return nil, nil, err
	}
	defer tree.Close()
	for _, it := range p.files(func(it *item) bool { return it.fate == contested && !it.Ignored }) {
		name, content := "(yours)/"+string(it.Path), []byte{}
		if it.now.Is(nofollow.File) && it.now.Size > workspace.MaxMerged {
			continue
		} else if it.now.Is(nofollow.File) {
			content, _ = tree.Read(string(it.Path), it.now.Size)
		}
		before, after = append(before, p.stage.edit(name, it.Old, nil)), append(after, p.stage.edit(name, it.now, append([]byte{}, content...)))
	}
	return before, after, nil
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
		moves := repo.Moves
		if repo.IsNew() {
			lines = append(lines, prefix+"a new repository, made without the task's hooks, and with no setting but its remotes")
			moves = slices.DeleteFunc(slices.Clone(moves), func(m git.Move) bool { return !gitstate.IsSetting(string(m.Key)) })
		}
		for _, tree := range repo.Trees {
			lines = append(lines, fmt.Sprintf("%s: a new work tree, at %s", tree.Path, text.Short(tree.Commit)))
		}
		if repo.Stranded && len(moves) == 0 {
			lines = append(lines, prefix+"commits that only the reflog holds")
		}
		for _, line := range describeMoves(moves) {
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
		return strings.TrimPrefix(shownSetting(value), "refs/heads/")
	}
	staged := 0
	for _, m := range moves {
		key := string(m.Key)
		name := strings.NewReplacer("refs/heads/", "branch ", "refs/tags/", "tag ", git.KeyUpstream, "upstream of ", git.KeySetting, "setting ").Replace(key)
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
func (d *Door) Edits(ctx context.Context, r *ledger.Record) (*boundary.Preview, error) {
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
	edits := &boundary.Preview{Repo: p.repos[0].repo}
	edits.Base, edits.Tip, err = p.compose(ctx, p.files(func(it *item) bool { return !it.Ignored }), nil, nil)
	return edits, err
}
