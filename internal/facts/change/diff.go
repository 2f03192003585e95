package change

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// A File is one path of a diff that a person reads.
type File struct {
	Path             string // with secrets masked
	OldPath          string // if it is renamed
	Status           string // added, modified, deleted or renamed
	OldMode, NewMode string
	OldBlob, NewBlob string
}

// A FileDiff is a File with its content.
type FileDiff struct {
	File
	OldSize, NewSize int64
	Added, Removed   int // lines
	// Summary stands in for the hunks if they cannot be shown, as for a binary file.
	Summary string
	Hunks   []Hunk
}

// A Hunk is a stretch of changed lines, with up to three others around it.
type Hunk struct {
	OldStart, OldLines int
	NewStart, NewLines int
	Lines              []Line
}

// Header returns the hunk's first line in a unified diff.
func (h Hunk) Header() string {
	return fmt.Sprintf("@@ -%d,%d +%d,%d @@", h.OldStart, h.OldLines, h.NewStart, h.NewLines)
}

// A Line is one line of a hunk.
type Line struct {
	Kind     byte // '+', '-' or ' '
	Old, New int  // its number on each side, or 0 where it is absent
	// Text has secrets masked and no line feed. It may hold any bytes, so print
	// it through text.Block.
	Text string
	// Unended marks a last line that has no line feed.
	Unended bool
}

// Diff lists the files that differ between two commits or trees, without
// reading any of them. "" is the empty tree.
func Diff(ctx context.Context, repo *git.Repo, base, tip string, o Options) ([]File, error) {
	r := newReader(ctx, repo, o)
	defer r.close()
	r.comparer.Fold = nil
	trees, err := r.treesOf([]string{base, tip})
	if err != nil {
		return nil, err
	}
	differences, err := r.comparer.Compare(git.Comparison{Before: trees[0], After: trees[1]})
	if err != nil {
		return nil, o.explain(err)
	}
	differences = slices.DeleteFunc(differences, isFolder)
	deleted := map[string]git.Entry{}
	for _, d := range differences {
		if status(d) == "deleted" {
			deleted[d.Path] = d.Before
		}
	}
	var renamed map[string]string
	if len(deleted) > 0 && len(deleted) < len(differences) {
		if renamed, err = repo.Renames(ctx, base, tip); err != nil {
			return nil, err
		}
	}
	moved := map[string]bool{}
	for _, old := range renamed {
		moved[old] = true
	}
	files := make([]File, 0, len(differences))
	for _, d := range differences {
		file := File{Status: status(d), OldMode: d.Before.Mode, NewMode: d.After.Mode, OldBlob: d.Before.ID, NewBlob: d.After.ID}
		if old, is := renamed[d.Path]; is {
			file.Status, file.OldMode, file.OldBlob = "renamed", deleted[old].Mode, deleted[old].ID
			file.OldPath, _ = r.name(old, 0, "path")
		}
		if file.Path, _ = r.name(d.Path, 0, "path"); !moved[d.Path] {
			files = append(files, file)
		}
	}
	return files, nil
}

// Messages returns the messages of commits or annotated tags by id, with secrets masked.
// One that the repository lacks is left out.
func Messages(ctx context.Context, repo *git.Repo, ids []string) map[string]string {
	const largest = 1 << 20
	messages, objects := map[string]string{}, repo.Objects(ctx)
	defer objects.Close()
	for _, id := range ids {
		if object, content, err := objects.Read(id, largest); err == nil && content == nil {
			messages[id] = fmt.Sprintf("\n(a message of %s, too large to show)", text.Count(int(object.Size), "byte"))
		} else if err == nil {
			_, message, _ := strings.Cut(string(content), "\n\n")
			messages[id] = strings.TrimRight(secrets.Redact(message), "\n")
		}
	}
	return messages
}

// Hunks calls visit with the content of each file, in order. Pass it any page
// of what Diff returned. It holds one file at a time.
func Hunks(ctx context.Context, repo *git.Repo, files []File, o Options, visit func(FileDiff) error) error {
	r := newReader(ctx, repo, o)
	defer r.close()
	for _, file := range files {
		content, err := r.fileDiff(file)
		if err == nil {
			err = visit(content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A side is one version of a file, as a person reads it.
type side struct {
	size    int64
	text    []byte
	summary string // why there is no text
}

func (r *reader) fileDiff(file File) (FileDiff, error) {
	before, err := r.side(git.Entry{Mode: file.OldMode, ID: file.OldBlob})
	if err != nil {
		return FileDiff{}, err
	}
	after, err := r.side(git.Entry{Mode: file.NewMode, ID: file.NewBlob})
	if err != nil {
		return FileDiff{}, err
	}
	d := FileDiff{File: file, OldSize: before.size, NewSize: after.size}
	switch {
	case file.OldBlob == file.NewBlob:
		return d, nil
	case after.summary != "":
		d.Summary = fmt.Sprintf("%s, %s", after.summary, text.Count(int(after.size), "byte"))
		return d, nil
	case before.summary != "" && len(after.text) == 0:
		d.Summary = fmt.Sprintf("%s, was %s", before.summary, text.Count(int(before.size), "byte"))
		return d, nil
	}
	scanner := secrets.Scanner{Known: r.Known, Path: file.Path}
	d.Hunks = hunks(before.text, after.text, maskedLines(scanner, before.text), maskedLines(scanner, after.text))
	for _, hunk := range d.Hunks {
		for _, line := range hunk.Lines {
			switch line.Kind {
			case '+':
				d.Added++
			case '-':
				d.Removed++
			}
		}
	}
	if len(d.Hunks) == 0 && len(after.text) > 0 {
		d.Summary = "the same text in another encoding"
	}
	return d, nil
}

func (r *reader) side(entry git.Entry) (side, error) {
	if entry.Mode == git.ModeSubmodule {
		return side{text: []byte("Subproject commit " + entry.ID + "\n")}, nil
	} else if !hasContent(entry) {
		return side{}, nil
	}
	b, err := r.blob(entry.ID)
	if err != nil || b.content == nil {
		return side{size: b.size, summary: "too large to show"}, err
	}
	content := b.content
	if isUTF16(content) && mostlyText(text.Normalize(content)) && bytes.IndexByte(content, 0) >= 0 {
		content = text.Normalize(content)
	}
	if !mostlyText(content) {
		return side{size: b.size, summary: "binary file"}, nil
	}
	return side{size: b.size, text: content}, nil
}

// mostlyText is more lenient than git, so that a NUL in a comment does not keep
// a script from its reviewer.
func mostlyText(content []byte) bool {
	nuls := bytes.Count(content, []byte{0})
	return nuls == 0 || nuls <= 1+len(content)/8 && utf8.Valid(content)
}

// maskedLines masks a whole file, since a key's header may lie outside a hunk.
func maskedLines(scanner secrets.Scanner, content []byte) []string {
	return strings.Split(string(secrets.Cover(content, scanner.Find(content))), "\n")
}

// hunks compares the real content, so that a changed secret shows as changed,
// and takes each line's text from the masked one.
func hunks(before, after []byte, oldLines, newLines []string) (list []Hunk) {
	var oldAt, newAt int
	for unified := range bytes.Lines(diff.Diff("old", before, "new", after)) {
		var next Hunk
		if unified[0] == '@' {
			_, _ = fmt.Sscanf(string(unified), "@@ -%d,%d +%d,%d @@", &next.OldStart, &next.OldLines, &next.NewStart, &next.NewLines)
			list, oldAt, newAt = append(list, next), next.OldStart, next.NewStart
			continue
		} else if len(list) == 0 {
			continue
		}
		hunk, line := &list[len(list)-1], Line{Kind: unified[0]}
		if line.Kind == '\\' {
			hunk.Lines[len(hunk.Lines)-1].Unended = true
			continue
		}
		if line.Kind != '+' {
			line.Old, line.Text = oldAt, oldLines[oldAt-1]
			oldAt++
		}
		if line.Kind != '-' {
			line.New, line.Text = newAt, newLines[newAt-1]
			newAt++
		}
		hunk.Lines = append(hunk.Lines, line)
	}
	return list
}
