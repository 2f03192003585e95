package review

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"example.com/git-escrow/testrepos"
)

// publicName is the one name that the browser can look up. It is loopback.
const publicName = "escrow.test"

// A browser is a real Chromium with one tab.
type browser struct {
	testing.TB
	ctx context.Context

	mu     sync.Mutex
	errors []string // of its console
}

func startBrowser(t testing.TB, more ...chromedp.ExecAllocatorOption) *browser {
	program := testrepos.Need(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(5*time.Minute), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP "+publicName+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	options = append(options, more...)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, giveUp := context.WithTimeout(context.Background(), 8*time.Minute)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx); closeTab(); stop(); giveUp() })
	b := &browser{TB: t, ctx: ctx}
	b.do(chromedp.EmulateViewport(1280, 900))
	console := chromedp.Console(ctx)
	go func() {
		for message := range console {
			// A page's own status, such as 401, is reported there too.
			if (message.Type == "error" || message.Type == chromedp.ConsoleException) && !strings.Contains(message.Text, "Failed to load resource") {
				b.mu.Lock()
				b.errors = append(b.errors, message.Text)
				b.mu.Unlock()
			}
		}
	}()
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

func (b *browser) open(url string) { b.do(chromedp.Navigate(url)) }

// press sends each key with its text in one event, as a keyboard does. Sent
// apart, the text would be typed even after a script has taken the key.
func (b *browser) press(keys string) {
	for _, key := range strings.Split(keys, "") {
		event := input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key}
		if key == "\r" {
			event.Key, event.WindowsVirtualKeyCode = "Enter", 13
		}
		if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, event); err != nil {
			b.Fatal(err)
		}
	}
}

func (b *browser) value(expression string) string {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.Fatalf("%s: %v", expression, err)
	}
	return value
}

// until waits, across navigations, for a loaded page of which a condition is true.
func (b *browser) until(format string, args ...any) {
	b.Helper()
	condition := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if met, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("document.readyState == 'complete' && !!("+condition+")")); met {
			return
		} else if time.Now().After(deadline) {
			b.Fatalf("never true: %s\nat %s:\n%s", condition, b.value("location.href"), b.value("document.body.innerText"))
		}
	}
}

func (b *browser) see(phrase string) {
	b.Helper()
	b.until("document.body.innerText.includes(%q)", phrase)
}

func (b *browser) click(selector string) {
	b.Helper()
	b.until("document.querySelector(%q)", selector)
	b.do(chromedp.Click(selector))
}

// wantQuiet fails on any script error or breach of the content policy so far.
func (b *browser) wantQuiet() {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, message := range b.errors {
		b.Errorf("the console says: %s", message)
	}
}

func (b *browser) forgetCookies() {
	if _, err := chromedp.Call(b.ctx, network.ClearBrowserCookies, cdp.Empty{}); err != nil {
		b.Fatal(err)
	}
}
