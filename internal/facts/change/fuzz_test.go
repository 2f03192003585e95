package change

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/git-escrow/internal/facts/guarded"
)

func FuzzContent(f *testing.F) {
	f.Add([]byte("tree 0\nauthor Dev <dev@example.com> 1 +0000\ngpgsig x\n y\n\nSubject \xff\n"))
	f.Add([]byte("version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 1\n"))
	f.Add([]byte("\uFEFFa\u202e\U0001F3F4\U000E0067\ufe0f\ufe0f\ufe0f\n" + strings.Repeat("\t", 50) + "x"))
	f.Add([]byte(`GIT~1\a. /b::$DATA`))
	f.Fuzz(func(t *testing.T, content []byte) {
		if commit := parseCommit(content); !utf8.ValidString(commit.Subject+commit.Author) || strings.Contains(commit.Subject, "\n") {
			t.Errorf("%q, %q", commit.Subject, commit.Author)
		}
		if oid := lfsPointer(content); oid != "" && len(oid) != 64 {
			t.Errorf("oid %q", oid)
		}
		if folded := guarded.Fold(string(content)); strings.ContainsAny(folded, `ABCDEFGHIJKLMNOPQRSTUVWXYZ\`) {
			t.Errorf("folded to %q", folded)
		}
		bidi := false
		err := findHidden(bytes.NewReader(content), false, func(kind string, _ int, _ []byte) { bidi = bidi || kind == kindBidi })
		if err != nil || !bidi && bytes.Contains(content, []byte("\u202e")) {
			t.Errorf("an override was missed: %v", err)
		}
	})
}

// FuzzHunks checks that the hunks turn one version into the other, so that a
// reviewer is shown every changed line.
func FuzzHunks(f *testing.F) {
	f.Add("a\nb\nc\n", "a\nc\nd")
	f.Add("", "@@ -1,1 +1,1 @@\n\\ No newline at end of file\n")
	f.Add("1\n2\n3\n4\n5\n6\n7\n8\n9\nx", "0\n2\n3\n4\n5\n6\n7\n8\n9\nx\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		old, rebuilt, copied := strings.SplitAfter(before, "\n"), "", 0
		for _, hunk := range hunks([]byte(before), []byte(after), strings.Split(before, "\n"), strings.Split(after, "\n")) {
			for _, line := range hunk.Lines {
				if line.Old > 0 {
					rebuilt, copied = rebuilt+strings.Join(old[copied:line.Old-1], ""), line.Old
				}
				if line.Kind != '-' {
					rebuilt += line.Text + map[bool]string{false: "\n"}[line.Unended]
				}
			}
		}
		if rebuilt += strings.Join(old[copied:], ""); rebuilt != after {
			t.Errorf("rebuilt %q", rebuilt)
		}
	})
}
