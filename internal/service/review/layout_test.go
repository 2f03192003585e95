package review

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

var screenshots = flag.String("screenshots", "", "write a picture of each page, at each width and in each scheme, to this folder")

// samplePages fills a world with one of each thing to look at, and returns the pages by name.
func samplePages(w *world) map[string]string {
	w.configure("[[approval.approvers]]\nname = \"reviewer\"\nkey = %q\n", w.b.Approvers().Keys.Current.Public().PEM())
	landed := w.hold("tag-as-latest", testrepos.Risky())
	issuer, err := w.b.Approvers().IssuerFor(w.b.Approvers().Keys.Current)
	w.must(err)
	_, err = w.b.Approve(w.Context(), []*ledger.Record{landed}, issuer)
	w.must(err)
	landed = w.wantState(landed, ledger.Released)

	w.branch("add-token", testrepos.Files{"src/token.js": "const token = \"" + testrepos.MadeUpToken() + "\";\n"})
	denied := w.push("HEAD")

	project := testrepos.Project()
	tricky := w.hold("tidy", widened(), testrepos.Files{
		testrepos.ReleaseWorkflow: project[testrepos.ReleaseWorkflow],
		"src/index.js":            "// Formats a line.\r\nexports.format = (level, line) => `[${level}]\u00a0${line}`; /* is\u200bAdmin */\nconst wide = \"" + strings.Repeat("long", 60) + "\";",
		"package.json":            strings.Replace(project["package.json"], `"test"`, `"postinstall": "node setup.js",`+"\n    \"test\"", 1),
		"tools/release.sh":        project["tools/release.sh"] + "echo \"published $VERSION\" # say so\n",
		"logo.png":                "\x89PNG\r\n\x1a\n\x00\x00\x00\x00",
	})
	tricky.Task, tricky.Labels = "5d1c0a7e90b3f211", []string{facts.LabelUntrusted, facts.LabelSecret}
	tricky.Notes = []ledger.Note{{By: "reviewer", With: ledger.Noted, Text: "why does this need a script at install?"}}
	tricky.Lineage = []facts.Event{
		{Time: tricky.ProposedAt.Add(-time.Minute), Kind: facts.EventFetch, Source: "https://forge.example.com/team/lantern/issues/12"},
		{Time: tricky.ProposedAt.Add(-time.Minute), Kind: facts.EventRead, Source: ".env"},
		{Time: tricky.ProposedAt.Add(-time.Minute), Kind: facts.EventWrite, Source: "src/index.js"},
	}
	w.must(w.b.WholeLedger().Update(w.Context(), func(tx *ledger.Tx) error {
		return tx.Save(w.Context(), tricky, ledger.Entry{Event: ledger.Judged})
	}))

	status := 0
	w.must(w.b.Store().SaveTask(w.Context(), &ledger.Task{
		Task:     facts.Task{ID: tricky.Task, Confined: true, Labels: tricky.Labels, Lineage: tricky.Lineage},
		Checkout: "~/src/lantern", Branch: "main", Command: "claude", StartedAt: time.Now().Add(-7 * time.Hour), EndedAt: time.Now(), Status: &status,
		Prompt: "Fix issue 12: the formatter drops the level.\nThen tidy the release script, and push.",
	}))

	// A second task, which failed, and whose push has gone stale.
	stale, failed := w.hold("faster-ci", testrepos.Risky()), 2
	w.origin.Git("branch", "faster-ci", "main")
	stale.Task, landed.Task, denied.Task = "b7e4419c02d8a6f3", tricky.Task, tricky.Task
	for _, r := range []*ledger.Record{stale, landed, denied} {
		w.must(w.b.WholeLedger().Update(w.Context(), func(tx *ledger.Tx) error { return tx.Save(w.Context(), r, ledger.Entry{Event: ledger.Judged}) }))
	}
	w.must(w.b.Store().SaveTask(w.Context(), &ledger.Task{
		Task: facts.Task{ID: stale.Task, Confined: true}, Checkout: "~/src/lantern", Branch: "main", Command: "codex",
		StartedAt: time.Now().Add(-5 * time.Hour), EndedAt: time.Now(), Status: &failed, Prompt: "Make the release job faster.",
	}))

	long := w.hold("generated", manyFiles(45))
	w.branch("release-by-hand")
	w.work.Commit("Let a release be started by hand", widened())
	return map[string]string{
		"queue": "", "held": w.push("HEAD").ID, "landed": landed.ID, "denied": denied.ID, "tricky": tricky.ID, "task": tricky.Task,
		"stale": stale.ID, "long": long.ID + "?at=40", "files": "files?id=" + tricky.ID, "history": "history", "attestation": "attestation?receipt=" + landed.Receipt,
		"error": "ffffffffffffffff", "sign-in": "../", "link": "../link",
	}
}

func TestEveryPageFitsADesktopAndAPhone(t *testing.T) {
	w := newWorld(t, true)
	b := startBrowser(t)
	pages := samplePages(w)
	b.open(w.link())
	b.see("Lately")
	queue := b.value("location.href")
	for name, page := range pages {
		b.open(queue + page)
		backgrounds := map[string]bool{}
		for scheme, width := range map[string]int64{"light": 1280, "dark": 360} {
			b.look(width, scheme)
			backgrounds[b.value("getComputedStyle(document.body).backgroundColor")] = true
			// A card clips, so what sticks out of one would be hidden.
			const wider = `[document.documentElement, ...document.querySelectorAll('.card, .row')].filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.tagName + '.' + e.className)`
			if got := b.value(wider); got != "" {
				t.Errorf("%s is too wide for %d pixels in %s", name, width, got)
			}
		}
		if len(backgrounds) != 2 {
			t.Errorf("%s has no dark mode", name)
		}
		if *screenshots != "" {
			b.photograph(name, w.origin.Dir)
		}
	}
	b.wantQuiet()
}

func (b *browser) look(width int64, scheme string) {
	b.do(chromedp.EmulateViewport(width, 600))
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
		b.Fatal(err)
	}
}

// photograph writes the page's pictures, with a made-up name in place of the remote's folder.
func (b *browser) photograph(name, remote string) {
	for _, scheme := range []string{"light", "dark"} {
		for _, width := range []int64{1280, 390} {
			b.look(width, scheme)
			b.value(fmt.Sprintf(`(() => { for (const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT); texts.nextNode();)
				texts.currentNode.data = texts.currentNode.data.replaceAll(%q, 'git@example.com:team/lantern.git') })()`, remote))
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			if err == nil {
				err = os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o644)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}

// manyFiles is a held change of n files.
func manyFiles(n int) testrepos.Files {
	files := testrepos.Risky()
	for i := 1; i < n; i++ {
		files[fmt.Sprintf("src/part%02d/file%04d.js", i/100, i)] = strings.Repeat(fmt.Sprintf("exports.value%d = () => %[1]d;\n", i), 10)
	}
	return files
}
