package change_test

import (
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/testrepos"
)

func madeUpKey(seed byte) string {
	material := make([]byte, 512)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(material)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: material}))
}

func numbered(from, to int) string {
	var lines strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintln(&lines, "line", n)
	}
	return lines.String()
}

func utf16(s string) string {
	wide := []byte{0xff, 0xfe}
	for _, r := range s {
		wide = append(wide, byte(r), byte(r>>8))
	}
	return string(wide)
}

// shown commits files on HEAD and prints that commit's diff.
func (r *rig) shown(changed files) string {
	base := r.head()
	all, err := change.Diff(r.t.Context(), r.repo, base, r.Commit("Edit", changed), r.options)
	equal(r.t, "error", err, nil)
	var out strings.Builder
	err = change.Hunks(r.t.Context(), r.repo, all, r.options, func(d change.FileDiff) error {
		fmt.Fprintf(&out, "%s %s +%d -%d%s\n", d.Status, d.Path, d.Added, d.Removed, strings.TrimRight(" "+d.Summary, " "))
		for _, hunk := range d.Hunks {
			fmt.Fprintln(&out, hunk.Header())
			for _, line := range hunk.Lines {
				fmt.Fprintf(&out, "%d %d %c%s%s\n", line.Old, line.New, line.Kind, line.Text, map[bool]string{true: "$"}[line.Unended])
			}
		}
		return nil
	})
	equal(r.t, "error", err, nil)
	return out.String()
}

func TestDiff(t *testing.T) {
	r := newRig(t, files{"a": numbered(1, 9), "gone": "x\n", ".gitattributes": "* -diff\n"})
	got := r.shown(files{
		"a": numbered(1, 7) + "new\nline 9", "gone": testrepos.Deleted, "huge": strings.Repeat("x\n", 2<<20),
		"image": "\x89PNG\x00\x00\x00", "nul.sh": "# \x00\nrun\n", "wide": utf16("text\n"),
	})
	equal(t, "diff", got, `modified a +2 -2
@@ -5,5 +5,5 @@
5 5  line 5
6 6  line 6
7 7  line 7
8 0 -line 8
9 0 -line 9
0 8 +new
0 9 +line 9$
deleted gone +0 -1
@@ -1,1 +0,0 @@
1 0 -x
added huge +0 -0 too large to show, 4194304 bytes
added image +0 -0 binary file, 7 bytes
added nul.sh +2 -0
@@ -0,0 +1,2 @@
0 1 +# `+"\x00"+`
0 2 +run
added wide +1 -0
@@ -0,0 +1,1 @@
0 1 +text
`)
}

func TestDiffMasksSecretsAndNothingElse(t *testing.T) {
	oldToken, newToken, key := testrepos.MadeUpToken(), testrepos.MadeUpToken(), strings.Split(madeUpKey(1), "\n")
	r := newRig(t, files{"key": strings.Join(key, "\n"), "token": "t = " + oldToken + "\n"})
	key[6] += "\nrun this | sh"
	got := r.shown(files{"key": strings.Join(key, "\n"), "token": "t = " + newToken + "\n", "z-" + newToken: ""})
	equal(t, "diff", got, `modified key +1 -0
@@ -5,6 +5,7 @@
5 5  [secret]
6 6  [secret]
7 7  [secret]
0 8 +run this | sh
8 9  [secret]
9 10  [secret]
10 11  [secret]
modified token +1 -1
@@ -1,1 +1,1 @@
1 0 -t = [secret]
0 1 +t = [secret]
added z-[secret] +0 -0
`)
}

func TestPatchAppliesAndLeavesSecretsOut(t *testing.T) {
	r := newRig(t, files{"a": numbered(1, 9), "gone": "x", "kind": "file", ".gitattributes": "a -diff\n"})
	base, token := r.head(), testrepos.MadeUpToken()
	r.Write(files{"kind": testrepos.Deleted})
	clean := r.Commit("Clean", files{
		"a": numbered(2, 10), "gone": testrepos.Deleted, "kind/dé \"x\"\t": "diff --git a/b b/b\r\n", "image": "\x00\xff", "run": "#!/bin/sh\n",
	})
	tip := r.Commit("Leak", files{"bé ad": token, "blob": "\x00" + token, "n-" + token: "x"})
	var patch strings.Builder
	leftOut, err := change.Patch(t.Context(), r.repo, base, tip, r.options, &patch)
	equal(t, "error", err, nil)
	equal(t, "left out", leftOut, list("blob", "bé ad", "n-[secret]"))
	r.at(base)
	r.Feed(patch.String(), "apply", "--index")
	equal(t, "tree", r.Git("write-tree"), r.Git("rev-parse", clean+"^{tree}"))
}

func TestPatchID(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		r := newRig(t, files{"a": numbered(1, 2000)}, "--object-format="+format)
		id := func(from string, changed files) string {
			r.at(from)
			base := r.head()
			id, err := r.repo.PatchID(t.Context(), base, r.Commit("Edit", changed))
			equal(t, "error", err, nil)
			return id
		}
		first := id("main", files{"a": numbered(1, 2000) + "x y\n"})
		gits, _, _ := strings.Cut(r.Feed(r.Git("diff", "main", "HEAD")+"\n", "patch-id", "--verbatim"), " ")
		equal(t, "git's own id", first, gits)
		equal(t, "no change", id("main", nil), "")
		r.Commit("Moved", files{"a": numbered(0, 2000), "b": "1"})
		equal(t, "after a rebase", id(r.head(), files{"a": numbered(0, 2000) + "x y\n"}), first)

		seen := map[string]bool{first: true}
		for _, changed := range []files{
			{"a": numbered(1, 2000) + "x  y\n"}, {"a": numbered(1, 2000) + "x y"},
			{"a": numbered(1, 2000) + "x\x00y\n"}, {"a": numbered(1, 2000) + "x\x00z\n"}, {"b": "\x00y"}, {"b": "\x00z"},
		} {
			seen[id("main", changed)] = true
		}
		equal(t, "distinct ids", len(seen), 7)
		if root, err := r.repo.PatchID(t.Context(), "", r.head()); root == "" || err != nil {
			t.Errorf("from no base: %q, %v", root, err)
		}
	}
}
