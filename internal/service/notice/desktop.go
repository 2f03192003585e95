package notice

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
)

// forDesktop reports whether a hold can be shown to a person at this machine.
func forDesktop(state ledger.State, settings config.Notices) bool {
	program, session := "notify-send", os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY")
	if runtime.GOOS == "darwin" {
		program, session = "osascript", os.Getenv("TERM_PROGRAM")
	}
	if state != ledger.Held || !settings.Desktop || session == "" {
		return false
	}
	_, err := exec.LookPath(program)
	return err == nil
}

func (n *Notice) showOnDesktop(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	body := strings.Join(n.Lines, "\n")
	if runtime.GOOS == "darwin" {
		const script = "on run said\ndisplay notification (item 2 of said) with title (item 1 of said)\nend run"
		return exec.CommandContext(ctx, "osascript", "-e", script, "--", n.Title, body).Run()
	}
	// notify-send reads backslash escapes, with which markup could be spelled.
	body = strings.ReplaceAll(markup.Replace(body), `\`, `\\`)
	return exec.CommandContext(ctx, "notify-send", "--app-name=git-escrow", "--", n.Title, body).Run()
}
