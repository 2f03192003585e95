package display

import (
	"context"
	"slices"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// Buried returns the changes of single commits that a finding's path has, and
// that the net diff does not show as they are, such as an edit that is reverted.
func Buried(in *facts.Input, findings []facts.Finding) []facts.Change {
	named := map[text.Raw]bool{}
	for _, f := range findings {
		named[f.Path] = true
	}
	final := map[text.Raw]string{}
	for _, c := range in.Changes {
		if c.Net && named[c.Path] {
			final[c.Path] = c.NewMode + c.NewBlob + "."
		}
	}
	var buried []facts.Change
	for _, c := range in.Changes {
		if !c.Net && named[c.Path] && final[c.Path] != c.NewMode+c.NewBlob+"." {
			buried = append(buried, c)
		}
	}
	return buried
}

// Unmaskable returns the paths whose content must not be shown: they hold a
// value that only the task that read it could recognise.
func Unmaskable(in *facts.Input) map[string]bool {
	paths := map[string]bool{}
	for _, c := range in.Changes {
		if slices.ContainsFunc(c.Secrets, func(s facts.Secret) bool { return s.Rule == secrets.KnownRule }) {
			paths[string(c.Path)] = true
		}
	}
	return paths
}

// Messages returns what is not in the facts of the messages of commits, and of the annotated
// tag that a push makes: a commit's body, and a tag's whole text. The keys are their ids.
func Messages(ctx context.Context, preview *boundary.Preview, update *facts.Update, commits []facts.Commit) map[string]string {
	if preview == nil || preview.Repo == nil {
		return nil
	}
	var ids []string
	add := func(id string, found []facts.Secret) {
		if !slices.ContainsFunc(found, func(s facts.Secret) bool { return s.Rule == secrets.KnownRule }) {
			ids = append(ids, id)
		}
	}
	for _, c := range commits {
		add(c.ID, c.Secrets)
	}
	if update != nil && update.Type == "tag" {
		add(update.New, update.Secrets)
	}
	if len(ids) == 0 {
		return nil
	}
	messages := change.Messages(ctx, preview.Repo, ids)
	for _, c := range commits {
		_, body, _ := strings.Cut(messages[c.ID], "\n")
		messages[c.ID] = strings.TrimLeft(body, "\r\n")
	}
	return messages
}

// Withhold takes the content out of the diff of a path that is Unmaskable.
func Withhold(d *change.FileDiff) {
	d.Hunks, d.Summary = nil, "not shown: it holds a secret that the task read"
}

// FileOf returns one change as a file of a diff.
func FileOf(c facts.Change) change.File {
	return change.File{Path: string(c.Path), Status: c.Status, OldMode: c.OldMode, NewMode: c.NewMode, OldBlob: c.OldBlob, NewBlob: c.NewBlob}
}

// FindingsFirst puts the files that findings name before the others. One that is renamed
// to such a path shows whole, since it is its content in the new place that matters.
func FindingsFirst(files []change.File, findings []facts.Finding) []change.File {
	named := map[string]bool{}
	for _, f := range findings {
		named[string(f.Path)] = true
	}
	ordered := make([]change.File, 0, len(files))
	for _, first := range []bool{true, false} {
		for _, f := range files {
			if f.OldPath != "" && named[f.Path] {
				f.OldMode, f.OldBlob = "", ""
			}
			if (named[f.Path] || f.OldPath != "" && named[f.OldPath]) == first {
				ordered = append(ordered, f)
			}
		}
	}
	return ordered
}

func (p *Printer) changes(ctx context.Context, preview *boundary.Preview, in *facts.Input, findings []facts.Finding, limits config.Limits) error {
	options, withheld := change.Options{Limits: limits}, Unmaskable(in)
	show := func(files ...change.File) error {
		return change.Hunks(ctx, preview.Repo, files, options, func(d change.FileDiff) error {
			if withheld[d.Path] {
				Withhold(&d)
			}
			p.file(d)
			return p.Flush() // an error ends the work when a pager is closed
		})
	}
	for _, c := range Buried(in, findings) {
		p.section("commit " + text.Short(c.Commit) + " makes a change that the net diff hides")
		if err := show(FileOf(c)); err != nil {
			return err
		}
	}
	files, err := change.Diff(ctx, preview.Repo, preview.Base, preview.Tip, options)
	if err != nil {
		return err
	}
	p.section("net diff, " + text.Count(len(files), "file"))
	return show(FindingsFirst(files, findings)...)
}

func (p *Printer) file(d change.FileDiff) {
	modes := ""
	if d.OldMode != "" && d.NewMode != "" && d.OldMode != d.NewMode {
		modes = ", mode " + d.OldMode + " to " + d.NewMode
	} else if d.OldMode == "" && d.NewMode != git.ModeFile {
		modes = ", mode " + d.NewMode
	}
	if d.OldPath != "" {
		modes = " from " + d.OldPath + modes
	}
	p.line(bold, "=== %s (%s%s)", d.Path, d.Status, modes)
	if d.Summary != "" {
		p.line(plain, "    %s", d.Summary)
	}
	styles := map[byte]style{'+': green, '-': red}
	for _, hunk := range d.Hunks {
		p.line(cyan, "%s", hunk.Header())
		for _, line := range hunk.Lines {
			if p.line(styles[line.Kind], "%c%s", line.Kind, line.Text); line.Unended {
				p.line(plain, `\ No newline at end of file`)
			}
		}
	}
}

// Landed writes the findings on commits that have landed already, with each
// change that a finding names. The rest may be a whole release, and is left to git.
func (p *Printer) Landed(ctx context.Context, repo *git.Repo, title string, in *facts.Input, findings []facts.Finding, limits config.Limits) error {
	p.line(bold, "%s", title)
	p.findings(findings)
	for _, c := range in.Changes {
		if !slices.ContainsFunc(findings, func(f facts.Finding) bool { return f.Path == c.Path && (f.Commit == c.Commit || c.Net) }) {
			continue
		}
		if i := slices.IndexFunc(in.Commits, func(commit facts.Commit) bool { return commit.ID == c.Commit }); i >= 0 {
			p.section("commit " + text.Short(c.Commit) + ", by " + in.Commits[i].Author + ": " + in.Commits[i].Subject)
		} else {
			p.section("the net change")
		}
		err := change.Hunks(ctx, repo, []change.File{FileOf(c)}, change.Options{Limits: limits}, func(d change.FileDiff) error {
			p.file(d)
			return p.Flush()
		})
		if err != nil {
			return err
		}
	}
	p.line(plain, "")
	return nil
}
