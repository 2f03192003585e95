package review

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

func TestInChromium(t *testing.T) {
	w := newWorld(t, true)
	b := startBrowser(t)
	b.open(w.link())
	b.see("Nothing is held")
	queue := b.value("location.href")
	for _, step := range []struct {
		name string
		run  func(*world, *browser, string)
	}{
		{"a hold goes from the queue to the real remote by keys alone", approveByKeys},
		{"a discard's reason is on record", discardWithReason},
		{"a file is left out by keys alone", leaveOutByKeys},
		{"a page says that its action has changed", outdatedPage},
		{"markup stays text", markupStaysText},
		{"a server on another port gets no cookie, frame or form through", otherPort},
	} {
		t.Run(step.name, func(sub *testing.T) {
			w.TB, b.TB = sub, sub
			defer func() { w.TB, b.TB = t, t }()
			b.wantQuiet()
			b.open(queue)
			step.run(w, b, queue)
		})
	}
}

func approveByKeys(w *world, b *browser, _ string) {
	r := w.hold("release", widened())
	b.see("Push release") // with no reload
	b.until("document.title.startsWith('(1) Queue')")
	b.press("j\r")
	b.see("Why it is held")
	b.press("n")
	b.until("document.activeElement.matches('.row.add + .note')")
	b.press("a")
	b.until("document.activeElement.id == 'approve'")
	w.wantState(r, ledger.Held)
	b.press("\r")
	b.see("It has landed")
	w.wantState(r, ledger.Released)
	b.click("#outcome a")
	b.see("The signature is good")
	b.press("h")
	b.see("Every decision")
	b.press("?")
	b.see("Next and previous finding")
}

func discardWithReason(w *world, b *browser, queue string) {
	r := w.hold("latest", testrepos.Risky())
	b.open(queue + r.Short())
	b.press("d")
	b.press("ask first, and keep the job as it is") // its letters are keys too
	b.click("#discard")
	b.see("It was discarded")
	if got := w.wantState(r, ledger.Discarded).Reason; got != "ask first, and keep the job as it is" {
		w.Errorf("the reason is %q", got)
	}
}

func leaveOutByKeys(w *world, b *browser, queue string) {
	b.open(queue + w.hold("mixed", widened(), testrepos.Files{"note.txt": "a note\n"}).ID)
	b.until("!document.querySelector('#leave-out').checkVisibility()")
	b.press("jx")
	b.until("!document.querySelector('#approve').checkVisibility()")
	b.press("a")
	b.until("document.activeElement.id == 'leave-out'")
	b.press("\r")
	b.see("It has landed")
	if got := strings.TrimSpace(w.origin.Git("diff", "--name-only", "main", "mixed")); got != "note.txt" {
		w.Errorf("the remote's branch changes %q", got)
	}
}

func outdatedPage(w *world, b *browser, queue string) {
	b.open(queue + w.hold("moving", testrepos.Risky()).ID)
	w.work.Commit("More", widened())
	w.push("HEAD")
	b.see("This action has changed")
	b.until("document.querySelector('#approve').disabled")
}

func markupStaysText(w *world, b *browser, queue string) {
	const markup = `"'><img/src=x/onerror=window.ran=1><b/id=made>`
	files := testrepos.Risky()
	files["a/"+markup+".js"] = "</code></div><script>window.ran=1</script>" + markup + "\n"
	files[".github/workflows/"+strings.ReplaceAll(markup, "/", " ")+".yml"] = strings.Replace(widened()[testrepos.ReleaseWorkflow], "registry", "<b id=made>", 1)
	w.branch(markup)
	w.work.Commit(markup, files)
	r := w.push("HEAD")
	w.wantState(r, ledger.Held)
	check := func(page string) {
		b.open(queue + page)
		b.see(markup)
		if got := b.value("[window.ran, document.querySelector('#made, main img, main script')]"); got != "," {
			w.Errorf("on page %q the markup made %s", page, got)
		}
	}
	check("")
	check(r.ID)
	check("files?id=" + r.ID)
	w.must(w.b.Discard(w.Context(), r.ID, "dev", markup))
	check("history")
	check(r.ID)
}

func otherPort(w *world, b *browser, queue string) {
	r := w.hold("other", testrepos.Risky())
	b.open(queue + r.ID)
	fields := b.value("[...document.querySelectorAll('#approval input')].map(i => i.outerHTML).join('')")
	var mu sync.Mutex
	var cookies []string
	other := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		cookies = append(cookies, r.Header.Values("Cookie")...)
		fmt.Fprintf(out, `<!doctype html><iframe src="%s"></iframe><form method=post action="%[1]sapprove">%s<button id=send>Send</button></form>`, queue, fields)
	}))
	defer other.Close()
	for _, path := range []string{"/", Prefix, Prefix + "~/"} {
		b.open(other.URL + path)
	}
	b.click("#send") // even with every field right
	b.see("Another site sent this form")
	w.wantState(r, ledger.Held)
	mu.Lock()
	defer mu.Unlock()
	if len(cookies) > 0 {
		w.Errorf("the other port got %q", cookies)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if said := strings.Join(b.errors, "\n"); !strings.Contains(said, "frame-ancestors") {
		w.Errorf("the browser did not refuse the frame; its console says: %s", said)
	}
}
