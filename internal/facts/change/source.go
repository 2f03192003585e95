package change

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// What rules read of one action: the size of the files, and the lines that they add.
const (
	maxAsked      = 16 << 20
	maxAskedLines = 200_000
)

// A Source reads the content that rules ask for, from the first of the repositories that has it.
type Source struct {
	Options
	Repos []*git.Repo
}

// Read implements facts.Source.
func (s *Source) Read(ctx context.Context, wanted []facts.Want) error {
	readers := make([]*reader, len(s.Repos))
	for i, repo := range s.Repos {
		readers[i] = newReader(ctx, repo, s.Options)
		defer readers[i].close()
	}
	left, lines := int64(maxAsked), maxAskedLines
	for _, w := range wanted {
		content := &facts.Content{Unread: whyUnread(w.Change, s.Limits)}
		if content.Unread == "" && w.NewBlob != "" {
			i := slices.IndexFunc(readers, func(r *reader) bool { return r.has(w.NewBlob) && r.has(w.OldBlob) })
			if left -= w.Size; left < 0 {
				content.Unread = "is past the 16 MiB that rules read of one action"
			} else if i < 0 {
				content.Unread = "is not at hand"
			} else if err := readers[i].readContent(w, content); err != nil {
				return err
			}
		}
		if lines -= len(content.Added); lines < 0 && len(content.Added) > 0 {
			content = &facts.Content{Unread: "is past the 200,000 lines that rules read of one action"}
		}
		w.Content = content
	}
	return nil
}

func (r *reader) has(id string) bool {
	if id == "" {
		return true
	}
	_, err := r.objects.Stat(id)
	return err == nil
}

// A known value is not masked, since a task could choose one that covers the very words that a rule looks for.
const holdsKnown = "holds a secret that the task read"

func whyUnread(c *facts.Change, limits config.Limits) string {
	switch {
	case c.NewMode != "" && c.NewMode != git.ModeFile && c.NewMode != git.ModeExecutable:
		return "is not a plain file"
	case c.LFS != "":
		return "is kept in Git LFS"
	case c.Size > min(maxWhole, int64(limits.ScanSize)):
		return "is too large"
	case slices.ContainsFunc(c.Secrets, func(s facts.Secret) bool { return s.Rule == secrets.KnownRule }):
		return holdsKnown
	}
	return ""
}

func (r *reader) readContent(w facts.Want, content *facts.Content) error {
	after, err := r.side(git.Entry{Mode: w.NewMode, ID: w.NewBlob})
	if err != nil {
		return err
	}
	matches := secrets.Scanner{Known: r.Known, Path: string(w.Path)}.Find(after.text)
	if after.summary != "" {
		content.Unread = "is not text"
		return nil
	} else if slices.ContainsFunc(matches, func(m secrets.Match) bool { return m.Rule == secrets.KnownRule }) {
		content.Unread = holdsKnown
		return nil
	}
	file := File{Path: string(w.Path), NewMode: w.NewMode, NewBlob: w.NewBlob}
	if w.OldMode != git.ModeSymlink { // its target was no line of a file
		file.OldMode, file.OldBlob = w.OldMode, w.OldBlob
	}
	d, err := r.fileDiff(file)
	if err != nil {
		return err
	}
	for _, hunk := range d.Hunks {
		for _, line := range hunk.Lines {
			if line.Kind == '+' {
				plain := strings.TrimSuffix(strings.TrimPrefix(line.Text, "\ufeff"), "\r")
				content.Added = append(content.Added, facts.AddedLine{Line: line.New, Text: strings.ToValidUTF8(plain, "\ufffd")})
			}
		}
	}
	if w.Parse {
		content.Parsed = []any{} // nil would say that nobody asked
		documents, err := manifest.Documents(w.Folded, text.Normalize(after.text))
		if err != nil {
			content.Unread = "cannot be parsed: " + err.Error()
		}
		for _, document := range documents {
			content.Parsed = append(content.Parsed, r.plain(document, matches))
		}
	}
	return nil
}

// plain returns a decoded value as JSON would hold it, with its secrets masked.
func (r *reader) plain(value any, matches []secrets.Match) any {
	masked := func(s string) string {
		for _, m := range matches {
			s = strings.ReplaceAll(s, m.Value, secrets.Mask)
		}
		return strings.ToValidUTF8(r.Known.Redact(s), "\ufffd") // an escape may have hidden one from the scan of the file
	}
	table := map[string]any{}
	switch v := value.(type) {
	case string:
		return masked(v)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = r.plain(item, matches)
		}
		return list
	case map[string]any:
		for key, item := range v {
			table[masked(key)] = r.plain(item, matches)
		}
		return table
	case map[any]any:
		for key, item := range v {
			table[masked(fmt.Sprint(key))] = r.plain(item, matches)
		}
		return table
	}
	var scalar any
	encoded, err := json.Marshal(value)
	if err != nil || json.Unmarshal(encoded, &scalar) != nil || masked(string(encoded)) != string(encoded) {
		return masked(fmt.Sprint(value))
	}
	return scalar
}
