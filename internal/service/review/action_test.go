package review

import (
	"fmt"
	"html"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

func shownOf(unit ...*ledger.Record) string { return boundary.Shown(unit) }

const extraRule = `package escrow.rules.extra

findings contains {"rule": "extra", "verdict": "hold", "message": "needs another look"} if input.kind == "push"
`

func TestAnApprovalIsForWhatWasShown(t *testing.T) {
	w := newWorld(t, true)
	c := w.signIn()
	r, other := w.hold("topic", testrepos.Risky()), w.hold("other", widened())
	seen := c.get(r.ID).form()

	swapped := c.get(other.ID).form()
	swapped.Set("shown", seen.Get("shown"))
	c.post("approve", swapped).want(http.StatusConflict, "Nothing was approved")

	replaced := c.get(other.ID).form()
	w.work.Commit("More", testrepos.Files{"more.txt": "more\n"})
	newer := w.push("HEAD")
	c.post("approve", replaced).want(http.StatusConflict, "out of date")
	w.wantState(newer, ledger.Held)

	w.write("policy/extra.rego", extraRule)
	again := c.post("approve", seen).want(http.StatusConflict, "Nothing was approved", "Needs another look")
	c.post("approve", seen).want(http.StatusConflict)
	w.wantState(r, ledger.Held)
	c.post("approve", again.form()).want(http.StatusOK, "It has landed", "Next in the queue")
	w.wantState(r, ledger.Released)
	c.post("approve", again.form()).want(http.StatusConflict)
}

func TestThePageSaysWhyAndWhatTheJobGains(t *testing.T) {
	w := newWorld(t, true)
	c := w.signIn()
	page := c.get(w.hold("topic", widened()).ID).want(http.StatusOK, "Why it is held", "gains secrets.DEPLOY_KEY",
		"SecretsNPM_TOKEN", "Permissionscontents: read contents: write", "does what its text says with those rights")
	for _, pattern := range []string{
		`class="ability differs">DEPLOY_KEY`, `class="ability differs">workflow_dispatch`, `class="ability">NPM_TOKEN`,
		`<span class="edit">write</span></code></div><div class="note hold"[^\n]*write permission`,
	} {
		if !regexp.MustCompile(pattern).MatchString(page.body) {
			t.Errorf("no match for %s in:\n%s", pattern, page.body)
		}
	}

	buried := w.hold("buried", widened(), testrepos.Files{"scratch.txt": "left in history\n"},
		testrepos.Files{testrepos.ReleaseWorkflow: testrepos.Project()[testrepos.ReleaseWorkflow], "scratch.txt": testrepos.Deleted, "a.js": "let a\u200b = 1;\n"})
	c.get(buried.ID).want(http.StatusOK, "the net diff hides", "secrets.DEPLOY_KEY }}", "left in history", "let aU+200B = 1;", "!\u200b")

	token := testrepos.MadeUpToken()
	w.branch("secret", testrepos.Files{"token.txt": "token = " + token + "\n"})
	denied := c.get(w.push("HEAD").ID).want(http.StatusOK, "Why it is denied", "token.txt", "!"+token[4:], "Discard")
	if denied.form().Has("shown") {
		t.Error("the page offers to approve a denial")
	}
}

func TestAUnitIsShownAndApprovedWhole(t *testing.T) {
	w := newWorld(t, true)
	w.branch("harmless", testrepos.Files{"notes.txt": "a harmless note\n"})
	w.branch("risky", testrepos.Risky())
	r := w.push("--atomic", "harmless", "risky")
	c := w.signIn()
	page := c.get(r.ID).want(http.StatusOK, "Approve all 2", "a harmless note", "npm dist-tag", "!does not show")
	c.post("approve", page.form()).want(http.StatusOK, "It has landed")
	if w.origin.Tip("refs/heads/harmless") == "" || w.origin.Tip("refs/heads/risky") == "" {
		t.Error("a part of the unit has not landed")
	}
}

func TestAQuorumSaysWhoIsMissing(t *testing.T) {
	w := newWorld(t, true)
	w.configure("[approval.quorum]\n\"*\" = 2\n[[approval.approvers]]\nname = \"admin\"\nkey = %q\n[[approval.approvers]]\nname = \"reviewer\"\nkey = %q\n",
		w.b.Approvers().Keys.Current.Public().PEM(), attest.NewKey().Public().PEM())
	r, c := w.hold("topic", testrepos.Risky()), w.signIn()
	c.post("approve", c.get(r.ID).form()).want(http.StatusOK, "It is still held", "takes 2 approvers", "Approved so far by admin", "admin, reviewer", "!has landed")
	w.wantState(r, ledger.Held)
}

func TestWhatCannotBeShownIsNotOfferedForApproval(t *testing.T) {
	w := newWorld(t, true)
	r := w.hold("topic", testrepos.Risky())
	stage, err := w.b.Stages().Dir(t.Context(), r.Stage)
	w.must(err)
	w.must(os.RemoveAll(stage))
	if form := w.signIn().get(r.ID).want(http.StatusOK, "cannot be shown", "Discard").form(); form.Has("shown") {
		t.Error("the page offers to approve")
	}
}

func TestPagesHoldAllOfAHugeDiffOnce(t *testing.T) {
	testrepos.Slow(t)
	w := newWorld(t, true)
	files, want := manyFiles(45), map[string]int{"exports.value44 =": 10, "start-of-it": 1, "end-of-it": 1}
	var long strings.Builder
	for i := range 2*linesPerPage + 7 {
		fmt.Fprintf(&long, "entry-%d.\n", i)
	}
	files["long.txt"] = long.String() + "hidden\u200bhere\n"
	files["wide.txt"] = "start-of-it" + strings.Repeat("é", bytesPerPage) + "end-of-it\n"
	w.write("policy/extra.rego", strings.Replace(extraRule, `"message"`, fmt.Sprintf(`"path": "long.txt", "line": %d, "message"`, 2*linesPerPage+8), 1))
	w.configure("")
	r, c := w.hold("huge", files), w.signIn()

	first := c.get(r.ID).want(http.StatusOK, "47 files", "This is only a part", "It also covers what this page does not show", "npm dist-tag")
	all, pages := first.text(), 1
	for page := first; page.href("Next page") != ""; pages++ {
		page = c.get(page.href("Next page")).want(http.StatusOK, "This page does not show")
		all += page.text()
	}
	want["é"], want["entry-"], want[fmt.Sprintf("entry-%d.", linesPerPage)] = bytesPerPage, 2*linesPerPage+7, 1
	for phrase, n := range want {
		if got := strings.Count(all, phrase); got != n || pages < 5 {
			t.Errorf("%d pages have %q %d times, want %d", pages, phrase, got, n)
		}
	}
	if link := first.href("long.txt:"); link == "" {
		t.Errorf("no finding leads into long.txt: %v", r.Findings)
	} else if page := c.get(link).want(http.StatusOK, "hiddenU+200Bhere"); !strings.Contains(page.body, `id="`+link[strings.Index(link, "#")+1:]) {
		t.Errorf("%s lacks its finding", link)
	}
	c.get(c.get("files?id="+r.ID).href("src/part00/file0044.js")).want(http.StatusOK, "exports.value44")
	for _, query := range []string{"at=-1", "at=9999999", "at=x&row=99999999999", "row=99999", "line=99999"} {
		c.get(r.ID + "?" + query).want(http.StatusOK)
	}
}

func TestQueueAndHistoryArePaged(t *testing.T) {
	w := newWorld(t, true)
	const held = entriesPerPage + 5
	w.fill(w.hold("topic", testrepos.Risky()), held, 0)
	c := w.signIn()
	for start, row := range map[string]string{"./": "Push topic", "history": "refs/heads/topic"} {
		rows := 0
		for link := start; link != ""; {
			page := c.get(strings.TrimPrefix(link, "./")).want(http.StatusOK)
			rows, link = rows+strings.Count(page.text(), row), page.href("Next")
		}
		if rows != held {
			t.Errorf("the pages of %q list %d of %d actions", start, rows, held)
		}
	}
}

func TestAnAttestationIsCheckedAndCanBeFetched(t *testing.T) {
	w := newWorld(t, true)
	w.branch("harmless", testrepos.Files{"notes.txt": "a note\n"})
	r, c := w.wantState(w.push("HEAD"), ledger.Released), w.signIn()
	page := c.get(c.get("history").href("attestation")).want(http.StatusOK, "The signature is good", r.Content, "the policy allowed it")
	if _, err := attest.Verify([]byte(c.get(page.href("Download")).body), w.b.Approvers().Keys.Current.Public()); err != nil {
		t.Error(err)
	}
	w.must(w.b.WholeLedger().Update(t.Context(), func(tx *ledger.Tx) error { return tx.ReplaceBundle(t.Context(), r.Receipt, []byte("{}")) }))
	c.get(page.url).want(http.StatusInternalServerError, "does not verify", "!is good")
}

func TestColourChangesNoText(t *testing.T) {
	ours := regexp.MustCompile(`</?(span|mark)( class="[a-z ]+")?( title="[A-Za-z ]+")?>`)
	bits := rapid.SampledFrom([]string{"<", ">", "&", `"`, "'", "`", `\`, "$", "${", "}", "#", "//", ":", "=", " ", "\t", "if", "é", "1", "-", "\u202e", "\xff", "\x00"})
	rapid.Check(t, func(t *rapid.T) {
		line, other := strings.Join(rapid.SliceOf(bits).Draw(t, "line"), ""), strings.Join(rapid.SliceOf(bits).Draw(t, "other"), "")
		_, edited := differing(other, line)
		bare := ours.ReplaceAllString(string(code(line, &languages[rapid.IntRange(0, len(languages)-1).Draw(t, "language")], edited)), "")
		want := strings.NewReplacer("\u202e", "U+202E", "\xff", `\xff`, "\x00", "U+0000").Replace(line)
		if strings.ContainsAny(bare, `<>"'`) || html.UnescapeString(bare) != want {
			t.Fatalf("%q shows as %q", line, bare)
		}
	})
}
