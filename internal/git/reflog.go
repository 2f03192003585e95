package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/text"
)

// A LogEntry is one line of a reflog.
type LogEntry struct {
	Ref     text.Raw `json:"ref"`
	ID      string   `json:"id"`
	Time    string   `json:"time"`
	Message text.Raw `json:"message"`
}

// Reflogs returns the reflogs of HEAD and of the branches in a state, the
// oldest entry first. Those of the other work trees' HEADs come as "worktrees/NAME/HEAD".
func (c *Checkout) Reflogs(ctx context.Context, state LocalState) ([]LogEntry, error) {
	var refs []string
	for key := range state {
		if strings.HasPrefix(key, "refs/heads/") || key == KeyHead && state.HeadCommit() != "" {
			refs = append(refs, key)
		}
	}
	others, _ := os.ReadDir(filepath.Join(c.CommonDir, "worktrees"))
	for _, other := range others {
		if filepath.Join(c.CommonDir, "worktrees", other.Name()) != c.GitDir {
			refs = append(refs, "worktrees/"+other.Name()+"/HEAD")
		}
	}
	if slices.Sort(refs); len(refs) == 0 {
		return nil, nil
	}
	list := c.inert("log", "--walk-reflogs", "--no-show-signature", "--ignore-missing", "--date=unix", "--format=%H %gD %gs", "--stdin", "--")
	list.stdin = strings.NewReader(strings.Join(refs, "\n") + "\n")
	out, err := list.output(ctx)
	var entries []LogEntry
	for line := range strings.Lines(string(out)) {
		if f := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3); len(f) == 3 {
			ref, when, _ := strings.Cut(strings.TrimSuffix(f[1], "}"), "@{")
			entries = append(entries, LogEntry{Ref: text.Raw(ref), ID: f[0], Time: when, Message: text.Raw(f[2])})
		}
	}
	slices.Reverse(entries)
	return entries, err
}

// AddToReflogs appends entries to the reflogs of HEAD and of branches, and moves
// no ref. The entries of a branch that does not exist go to HEAD's.
func (c *Checkout) AddToReflogs(ctx context.Context, reason string, entries []LogEntry) error {
	if len(entries) == 0 {
		return nil
	}
	if _, err := os.Stat(filepath.Join(c.CommonDir, "reftable")); err == nil {
		return c.addToOwnReflog(ctx, entries)
	}
	state, err := c.HeadState(ctx)
	if err != nil {
		return err
	}
	state[KeyHead] = state.HeadCommit()
	logs := map[string][]LogEntry{}
	for _, e := range entries {
		if ref := string(e.Ref); state[ref] != "" {
			logs[ref] = append(logs[ref], e)
		} else if !slices.ContainsFunc(entries, func(o LogEntry) bool { return o.Ref == KeyHead && o.ID == e.ID }) {
			logs[KeyHead] = append(logs[KeyHead], e)
		}
	}
	for ref, log := range logs {
		dir := c.CommonDir
		if ref == KeyHead {
			dir = c.GitDir
		}
		// Git expects each entry to start where the one before ended, and the last to end at the ref.
		if now := state[ref]; now != "" && log[len(log)-1].ID != now {
			log = append(log, LogEntry{ID: now, Message: text.Raw(reason)})
		}
		err = errors.Join(err, appendLog(filepath.Join(dir, "logs", ref), state[ref], log))
	}
	return err
}

// appendLog writes as git does, since git before 2.51 has no command for it.
func appendLog(file, from string, log []LogEntry) error {
	var lines []byte
	for _, e := range log {
		if from == "" {
			from = strings.Repeat("0", len(e.ID))
		}
		lines = fmt.Appendf(lines, "%s %s git-escrow <git-escrow@localhost> %d +0000\t%s\n", from, e.ID, time.Now().Unix(), text.Line(e.Message))
		from = e.ID
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return err
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = out.Write(lines)
	return errors.Join(err, out.Close())
}

// addToOwnReflog is for reftables, where only the move of a ref adds to its log.
func (c *Checkout) addToOwnReflog(ctx context.Context, entries []LogEntry) error {
	for _, e := range entries {
		if err := c.inert("update-ref", "--create-reflog", "-m", text.Line(e.Ref+": "+e.Message), "refs/worktree/tasks", e.ID).run(ctx); err != nil {
			return err
		}
	}
	return nil
}
