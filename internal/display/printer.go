// Package display writes actions for a person at a terminal. Whatever came from
// a repository or an agent is written as text that the terminal does not obey.
package display

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/lineage/unlabel"
	"example.com/git-escrow/internal/text"
)

// A Printer writes lines, in colour if asked. Flush it at the end.
type Printer struct {
	out    *bufio.Writer
	colour bool
	relay  *json.Encoder // set if the lines go to another machine
}

// NewPrinter returns a printer that writes to out.
func NewPrinter(out io.Writer, colour bool) *Printer {
	return &Printer{out: bufio.NewWriter(out), colour: colour}
}

// Flush writes what is buffered, and reports the first error in writing.
func (p *Printer) Flush() error { return p.out.Flush() }

type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// line writes one line. Tabs stay; every other control character is made visible.
func (p *Printer) line(s style, format string, args ...any) {
	safe := strings.ReplaceAll(text.Block(fmt.Sprintf(format, args...)), "\n", `\n`)
	if p.relay != nil {
		_ = p.relay.Encode(relayed{Text: safe, Style: s}) // Flush reports it
		return
	}
	if p.colour && s != plain {
		safe = "\x1b[" + string(s) + "m" + safe + "\x1b[m"
	}
	fmt.Fprintln(p.out, safe)
}

// What says in a few words what an action does.
func What(r *ledger.Record) string {
	name := strings.TrimPrefix(string(r.Target), "refs/heads/")
	if tag, ok := strings.CutPrefix(string(r.Target), "refs/tags/"); ok {
		name = "tag " + tag
	}
	switch {
	case r.Door == unlabel.DoorName:
		return text.Line("take the secret label off work in " + r.Repo)
	case r.Kind == facts.KindFiles && strings.HasSuffix(r.ReplaceKey, "/settings"):
		return text.Line("change git's settings in " + r.Repo)
	case r.Kind == facts.KindFiles:
		return text.Line("change files in " + r.Repo)
	case r.Kind != facts.KindPush:
		return text.Line(r.Target)
	case r.Into != "":
		return text.Line(fmt.Sprintf("let %s be merged into %s on %s", PullRequest(r.Target), strings.TrimPrefix(string(r.Into), "refs/heads/"), r.Repo))
	case r.Content == "":
		return text.Line(fmt.Sprintf("delete %s on %s", name, r.Repo))
	}
	return text.Line(fmt.Sprintf("push %s to %s", name, r.Repo))
}

// PullRequest names a pull request by the ref that a forge keeps for it.
func PullRequest(ref text.Raw) string {
	if parts := strings.Split(string(ref), "/"); len(parts) == 4 && parts[1] != "heads" {
		return "pull request " + parts[2]
	}
	return strings.TrimPrefix(string(ref), "refs/heads/")
}

// Span rounds a duration to what a person wants to read.
func Span(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

func styleOf(state ledger.State) style {
	switch state {
	case ledger.Released:
		return green
	case ledger.Denied, ledger.Failed:
		return red
	case ledger.Stale, ledger.Discarded:
		return plain
	}
	return yellow
}
