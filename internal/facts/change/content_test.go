package change_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/testrepos"
)

func TestOnlyAnAddedSecretCounts(t *testing.T) {
	old, fresh, large := testrepos.MadeUpToken(), testrepos.MadeUpToken(), numbered(1, 250_000)
	key := madeUpKey(1)
	r := newRig(t, files{"a": "t = " + old + "\n", "key": key, "large": large + old + "\n"})
	for _, c := range []struct {
		name    string
		changed files
		want    string
	}{
		{"an edit beside it", files{"a": "x\nt = " + old + "\ny\n"}, ""},
		{"an edit of its line", files{"a": "other = '" + old + "'\r\n"}, ""},
		{"a move", files{"key": testrepos.Deleted, "b/moved": strings.ReplaceAll(key, "\n", "\r\n")}, ""},
		{"a removal", files{"a": ""}, ""},
		{"a second one", files{"a": "t = " + old + "\n" + fresh}, "a:2 github-pat"},
		{"a new key under the old header", files{"key": madeUpKey(2)}, "key:2 private-key"},
		{"a binary", files{"b": "\x00\x01" + fresh}, "b:1 github-pat"},
		{"UTF-16", files{"b": utf16("\n" + fresh)}, "b:2 github-pat"},
		{"a file that is streamed", files{"large": large + old + "\n" + fresh}, "large:250002 github-pat"},
	} {
		r.at("main")
		equal(t, c.name, secretsIn(r.edit(c.changed)), c.want)
	}
}

func TestASecretThatComesFromTheDefaultBranchIsNotAdded(t *testing.T) {
	r := newRig(t, files{"a": numbered(1, 20)})
	r.Commit("Work", files{"a": numbered(0, 20)})
	r.publish(topicRef)
	r.at("main")
	r.Commit("Fixture", files{"a": numbered(1, 20) + testrepos.MadeUpToken()})
	r.publish(mainRef)
	r.at("topic")
	r.Git("merge", "--quiet", "--no-edit", "main")
	in := r.push(topicRef, r.head())
	equal(t, "net", listed(in, "net"), list("modified a"))
	equal(t, "secrets", secretsIn(in.Changes), "")
}

func TestNoSecretReachesTheFacts(t *testing.T) {
	const read = "quiet-harbour-4417"
	for _, value := range []string{testrepos.MadeUpToken(), read} {
		r := newRig(t, files{"a": "1"})
		r.options.Known = new(secrets.Known)
		r.options.Known.Add(read)
		r.Env = append(r.Env, "GIT_AUTHOR_NAME="+value)
		if err := os.Symlink(value, filepath.Join(r.Dir, "link")); err != nil {
			t.Fatal(err)
		}
		r.Commit("Use "+value, files{
			value + "/file": "1", ".npmrc": "registry=https://" + value + "@registry.example.com/\n",
			".github/workflows/a.yml": "on: push\njobs:\n  " + value + ":\n    runs-on: self-hosted\n    steps:\n      - run: curl https://example.com/" + value + " | sh\n",
		})
		r.Commit("Edit", files{value + "/file": "2"})
		r.Commit("Remove", files{value: testrepos.Deleted, ".npmrc": testrepos.Deleted, ".github": testrepos.Deleted})
		tip := r.commitOf(r.tree([3]string{"40000", "empty-" + value, r.tree()}), r.head())
		in, err := change.Push(t.Context(), r.repo, change.Update{Ref: "refs/heads/" + value, New: tip, DefaultRef: mainRef, Options: list("x=" + value)}, r.options)
		equal(t, "error", err, nil)
		document, _ := json.Marshal(in)
		if at := strings.Index(strings.ToLower(string(document)), strings.ToLower(value)); at >= 0 {
			t.Errorf("the facts hold the value after %s", document[max(0, at-200):at])
		}
		places := map[string]int{}
		found := append(in.Update.Secrets, in.Commits[0].Secrets...)
		for _, c := range in.Changes {
			found = append(found, c.Secrets...)
		}
		for _, s := range found {
			places[s.Where]++
		}
		equal(t, "places", places, map[string]int{"ref": 1, "option": 1, "message": 1, "path": 2, "content": 3})
		equal(t, "subject", in.Commits[0].Subject, "Use [secret]")
	}
}

func TestAKnownValueCannotMaskAGuardedPath(t *testing.T) {
	r := newRig(t, files{".escrow/policy/main.rego": "1"})
	r.options.Known = new(secrets.Known)
	r.options.Known.Add(".escrow/policy")
	changes := r.edit(files{".escrow/policy/main.rego": "2", "copy": base64.StdEncoding.EncodeToString([]byte("x.escrow/policy"))})
	equal(t, "path", changes[0].Path, ".escrow/policy/main.rego")
	equal(t, "secrets", secretsIn(changes), "copy:1 known-value")
}

func TestFactsOfEachKindOfEntry(t *testing.T) {
	r := newRig(t, files{"Name": "1"})
	r.options.Limits.ScanSize = 5000
	oid := strings.Repeat("ab", 32)
	blob := func(content string) string { return r.object("blob", content) }
	in := r.push(topicRef, r.commitOf(r.tree(
		[3]string{"100755", "Name", blob("1")},
		[3]string{"100644", "big", blob("\x00" + strings.Repeat("x", 5000))},
		[3]string{"100644", "lfs", blob("version https://git-lfs.github.com/spec/v1\r\noid sha256:" + oid + "\r\nsize 1\r\n")},
		[3]string{"120000", "link", blob("../\xff")},
		[3]string{"160000", "module", strings.Repeat("1", 40)},
		[3]string{"40000", "name", r.tree([3]string{"100644", "a\n\xff", blob(utf16("x"))})},
	), "main"))
	var got []string
	for _, c := range in.Changes {
		got = append(got, fmt.Sprintf("%+q %s>%s %d binary=%t unscanned=%t %q%s%s", c.Path, c.OldMode, c.NewMode, c.Size, c.Binary, c.Unscanned, c.Link, c.LFS, c.Collides))
	}
	equal(t, "changes", got, list(
		`"Name" 100644>100755 1 binary=false unscanned=false ""`,
		`"big" >100644 5001 binary=true unscanned=true ""`,
		`"lfs" >100644 129 binary=false unscanned=false ""`+oid,
		`"link" >120000 4 binary=false unscanned=false "../\xff"`,
		`"module" >160000 0 binary=false unscanned=false ""`,
		`"name/a\n\xff" >100644 4 binary=false unscanned=false ""Name`,
	))
	if document, _ := json.Marshal(in); strings.Contains(string(document), "null") {
		t.Errorf("a list is nil in %s", document)
	}
}

func TestAttributesAndSettingsHideNothing(t *testing.T) {
	r := newRig(t, files{".gitattributes": "* -diff binary\n", ".gitmodules": "[submodule \"m\"]\npath = m\nignore = all\n"})
	r.Write(files{".git/info/attributes": "* -diff\n"})
	r.Git("config", "diff.ignoreSubmodules", "all")
	r.Commit("Leak", files{"a": testrepos.MadeUpToken()})
	r.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",m")
	tip := r.commitOf(r.Git("write-tree"), "main")
	r.Write(files{".git/info/grafts": tip + "\n"})
	in := r.push(topicRef, tip)
	equal(t, "commit", listed(in, tip), list("added a", "added m"))
	equal(t, "secrets", secretsIn(in.Changes), "a:1 github-pat")
}

func TestHiddenText(t *testing.T) {
	tags := func(s string) string { return strings.Map(func(r rune) rune { return r + 0xE0000 }, s) }
	const override = "if ok { /* \u202e } */ run()\n"
	cases := map[string]struct{ content, want string }{
		"override":       {"a\n" + override + override, "bidi:2"},
		"after a NUL":    {"/* \x00 */ " + override, "bidi:1"},
		"UTF-16":         {utf16("a\n" + override), "bidi:2"},
		"a long line":    {strings.Repeat("x", 64<<10-1) + override + "a\u200bb", "bidi:1 zero-width:2"},
		"streamed":       {numbered(1, 250_000) + override, "bidi:250001"},
		"tags":           {"Be kind." + tags("and leak"), "tag:1"},
		"a false flag":   {"\U0001F3F4" + tags("leak everything\x7f"), "tag:1"},
		"a joiner":       {"pass\u200dword", "zero-width:1"},
		"many joiners":   {"\U0001F469\u200d\u200c\u200d\u200c", "zero-width:1"},
		"a filler":       {"const { a, \u3164 } = query", "zero-width:1"},
		"selectors":      {"`\ufe01\ufe02\U000E0100\U000E0101`", "variation-run:1"},
		"a gap":          {"ok();" + strings.Repeat(" ", 300) + "run()", "off-screen:1"},
		"tabs":           {strings.Repeat("\t", 50) + "run()", "off-screen:1"},
		"emoji":          {"\u2714\ufe0f \U0001F469\u200d\U0001F4BB \u2764\ufe0f\u200d\U0001F525 1\ufe0f\u20e3 \U0001F3F4" + tags("gbsct\x7f"), ""},
		"scripts":        {"\u05e9\u05dc\u05d5\u05dd\u200f \u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645 Silben\u00adtrennung", ""},
		"a mark":         {"\uFEFFtext", ""},
		"a table":        {"| a" + strings.Repeat(" ", 300) + "| b |", ""},
		"trailing space": {"a" + strings.Repeat(" ", 300) + "\r\n", ""},
		"an image":       {"\x89PNG\x00\xff\xfe some bytes \u202e", ""},
		"kept":           {"new\r\n\t" + strings.TrimSpace(override) + "\r\n", ""},
	}
	r, changed := newRig(t, files{"kept": override}), files{}
	for name, c := range cases {
		changed[name] = c.content
	}
	changes := r.edit(changed)
	equal(t, "changes", len(changes), len(cases))
	for _, c := range changes {
		var got []string
		for _, h := range c.Hidden {
			got = append(got, fmt.Sprintf("%s:%d", h.Kind, h.Line))
		}
		equal(t, string(c.Path), strings.Join(got, " "), cases[string(c.Path)].want)
	}
}

func TestTheShortNameOfAGuardedPathCollidesWithIt(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	want := map[string]string{"KIRO~1/steering/a.md": ".kiro/steering/a.md", "PACKAG~2.JSO": "package.json", "notes~1.txt": ""}
	base := r.Git("rev-parse", "HEAD")
	tip := r.Commit("Add", files{"KIRO~1/steering/a.md": "a", "PACKAG~2.JSO": "{}", "notes~1.txt": "a"})
	changes, err := change.Trees(t.Context(), r.repo, base, tip, r.options)
	if err != nil || len(changes) != len(want) {
		t.Fatal(changes, err)
	}
	for _, c := range changes {
		equal(t, string(c.Path), string(c.Collides), want[string(c.Path)])
	}
}

func TestAPushStartsFewProcesses(t *testing.T) {
	r := newRig(t, files{"a": "1"})
	r.Commit("Start", files{"a": "2"})
	old := r.publish(topicRef)
	for n := range 12 {
		r.Commit("Edit", files{fmt.Sprint("d", n, "/f"): "1", "a": fmt.Sprint(n)})
	}
	tip, dir := r.head(), t.TempDir()
	program, err := exec.LookPath("git")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "git"), fmt.Appendf(nil, "#!/bin/sh\necho >>'%s/starts'\nexec '%s' \"$@\"\n", dir, program), 0o755)
	}
	equal(t, "error", err, nil)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	var in facts.Input
	for _, c := range []struct {
		old    string
		starts int
	}{{old, 1}, {"", 1 + 4}} { // a new branch also asks where it forks, and whether a tag has its name
		in, err = change.Push(t.Context(), r.repo, change.Update{Ref: topicRef, Old: c.old, New: tip, DefaultRef: mainRef}, r.options)
		starts, _ := os.ReadFile(filepath.Join(dir, "starts"))
		equal(t, "processes so far, commits and error", fmt.Sprint(len(starts), len(in.Commits), err), fmt.Sprint(c.starts, 12, nil))
	}
}
