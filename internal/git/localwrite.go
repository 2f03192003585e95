package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/text"
)

// A Move changes one key of a LocalState.
type Move struct {
	Key text.Raw `json:"key"`
	Old text.Raw `json:"old,omitempty"`
	New text.Raw `json:"new,omitempty"`
}

// ApplyMoves changes the checkout's state, refs last and each from its Old.
// It starts none of the repository's programs. After an error some moves may
// have been made. After nil all are on disk. The reason goes into the reflog.
func (c *Checkout) ApplyMoves(ctx context.Context, reason string, moves []Move) error {
	if err := c.makeMoves(ctx, reason, moves); err != nil || len(moves) == 0 {
		return err
	}
	// Git syncs none of these, whatever core.fsync says.
	names := []string{c.GitDir + "/HEAD", c.CommonDir + "/config", c.CommonDir + "/logs/refs/stash", c.GitDir, c.CommonDir, c.CommonDir + "/reftable"}
	for _, m := range moves {
		if strings.HasPrefix(string(m.Key), "refs/") {
			names = append(names, filepath.Dir(filepath.Join(c.CommonDir, string(m.Key))))
		}
	}
	for _, name := range slices.Compact(names) {
		if err := durable.Sync(name); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return err
		}
	}
	return nil
}

func (c *Checkout) makeMoves(ctx context.Context, reason string, moves []Move) error {
	of := func(prefix string) []Move {
		return slices.DeleteFunc(slices.Clone(moves), func(m Move) bool { return !strings.HasPrefix(string(m.Key), prefix) })
	}
	if err := c.moveIndex(ctx, of(KeyIndex)); err != nil {
		return err
	}
	for _, m := range of(KeySetting) {
		values, _ := SettingValues(string(m.New))
		if err := c.set(ctx, strings.TrimPrefix(string(m.Key), KeySetting), values...); err != nil {
			return err
		}
	}
	for _, m := range of(KeyUpstream) {
		if err := c.moveUpstream(ctx, m); err != nil {
			return err
		}
	}
	for _, m := range of(KeyStashes) {
		if err := c.moveStashes(ctx, StashList(string(m.Old)), StashList(string(m.New))); err != nil {
			return err
		}
	}
	if err := c.moveRefs(ctx, reason, of("refs/")); err != nil {
		return err
	}
	switch head := of(KeyHead); {
	case len(head) == 0:
		return nil
	case IsID(string(head[0].New)):
		return c.inert("update-ref", "--no-deref", "-m", reason, "HEAD", string(head[0].New)).run(ctx)
	default:
		return c.inert("symbolic-ref", "-m", reason, "HEAD", string(head[0].New)).run(ctx)
	}
}

func (c *Checkout) moveIndex(ctx context.Context, moves []Move) error {
	var removed, added, skipped, intended strings.Builder
	zero := strings.Repeat("0", len(emptyObjects[c.Format].blob))
	for _, m := range moves {
		path := strings.TrimPrefix(string(m.Key), KeyIndex)
		fmt.Fprintf(&removed, "0 %s\t%s\x00", zero, path)
		for _, entry := range IndexEntries(string(m.New)) {
			if entry.Flag != FlagIntentToAdd {
				fmt.Fprintf(&added, "%s %s %s\t%s\x00", entry.Mode, entry.ID, entry.Stage, path)
			} else if info, err := os.Lstat(filepath.Join(c.Root, path)); err == nil && !info.IsDir() {
				intended.WriteString(path + "\x00")
			}
			if entry.Flag == FlagSkip {
				skipped.WriteString(path + "\x00")
			}
		}
	}
	for _, step := range []struct{ input, args string }{
		{removed.String() + added.String(), "update-index -z --index-info"},
		{skipped.String(), "update-index --skip-worktree -z --stdin"},
		{intended.String(), "add --intent-to-add --force --pathspec-file-nul --pathspec-from-file=-"},
	} {
		if step.input == "" {
			continue
		}
		update, err := c.unfiltered(ctx, strings.Fields(step.args)...)
		if err != nil {
			return err
		}
		update.stdin = strings.NewReader(step.input)
		if err := update.run(ctx); err != nil {
			return err
		}
	}
	if added.Len() == 0 {
		return nil
	}
	// Until their files have been looked at, some commands take new entries for changed.
	refresh, err := c.unfiltered(ctx, "update-index", "-q", "--unmerged", "--ignore-missing", "--ignore-submodules", "--refresh")
	if err == nil {
		_ = refresh.run(ctx)
	}
	return err
}

func (c *Checkout) moveUpstream(ctx context.Context, m Move) error {
	section := "branch." + strings.TrimPrefix(string(m.Key), KeyUpstream)
	remote, merge, _ := strings.Cut(string(m.New), " ")
	for _, setting := range [][2]string{{section + ".remote", remote}, {section + ".merge", merge}} {
		values := setting[1:]
		if m.New == "" {
			values = nil
		}
		if err := c.set(ctx, setting[0], values...); err != nil {
			return err
		}
	}
	return nil
}

// set gives a key of the repository's own configuration these values and no other.
func (c *Checkout) set(ctx context.Context, key string, values ...string) error {
	if len(values) == 0 {
		if err := c.inert("config", "--local", "--unset-all", "--", key).run(ctx); !exited(err, 5) {
			return err
		}
	}
	how := "--replace-all"
	for _, value := range values {
		if err := c.inert("config", "--local", how, "--", key, value).run(ctx); err != nil {
			return err
		}
		how = "--add"
	}
	return nil
}

// LockFiles returns the files by which git keeps others out while it makes the moves.
func (c *Checkout) LockFiles(moves []Move) []string {
	locks := []string{c.GitDir + "/index.lock", c.GitDir + "/HEAD.lock", c.GitDir + "/reftable/tables.list.lock"}
	for _, name := range []string{"config.lock", "packed-refs.lock", "packed-refs.new", "refs/stash.lock", "logs/refs/stash.lock", "reftable/tables.list.lock"} {
		locks = append(locks, filepath.Join(c.CommonDir, name))
	}
	for _, m := range moves {
		if strings.HasPrefix(string(m.Key), "refs/") {
			locks = append(locks, filepath.Join(c.CommonDir, string(m.Key)+".lock"))
		}
	}
	return locks
}

// IndexOf returns an index file with the entries of a state, less those that are only intended.
func (r *Repo) IndexOf(ctx context.Context, state LocalState, scratch string) ([]byte, error) {
	var entries strings.Builder
	for key, value := range state {
		if path, ok := strings.CutPrefix(key, KeyIndex); ok {
			for _, entry := range IndexEntries(value) {
				if entry.Flag != FlagIntentToAdd {
					fmt.Fprintf(&entries, "%s %s %s\t%s\x00", entry.Mode, entry.ID, entry.Stage, path)
				}
			}
		}
	}
	file := filepath.Join(scratch, "index")
	defer os.Remove(file)
	write := r.git("-c", "core.splitIndex=false", "update-index", "--force-write-index", "-z", "--index-info")
	write.env, write.dir, write.stdin = append(write.env, "GIT_INDEX_FILE="+file), scratch, strings.NewReader(entries.String())
	if err := write.run(ctx); err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

// moveStashes keeps the stashes that stay as they are, with their dates.
func (c *Checkout) moveStashes(ctx context.Context, have, want []string) error {
	var calls []call
	left := len(have)
	for i, stash := range have {
		if len(want) > 0 && want[0] == stash {
			want = want[1:]
		} else if left--; left == 0 {
			id, _, _ := strings.Cut(stash, " ")
			calls = append(calls, c.inert("update-ref", "-d", "refs/stash", id))
		} else {
			calls = append(calls, c.inert("reflog", "delete", "--updateref", "--rewrite", fmt.Sprintf("refs/stash@{%d}", len(have)-1-i)))
		}
	}
	for _, stash := range want {
		id, message, _ := strings.Cut(stash, " ")
		if message == "" {
			message = "stash"
		}
		calls = append(calls, c.inert("update-ref", "--create-reflog", "-m", message, "refs/stash", id))
	}
	for _, next := range calls {
		if err := next.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checkout) moveRefs(ctx context.Context, reason string, moves []Move) error {
	var deletions, others strings.Builder
	for _, m := range moves {
		switch {
		case m.New == "":
			fmt.Fprintf(&deletions, "delete %s\x00%s\x00", m.Key, m.Old)
		case m.Old == "":
			fmt.Fprintf(&others, "create %s\x00%s\x00", m.Key, m.New)
		default:
			fmt.Fprintf(&others, "update %s\x00%s\x00%s\x00", m.Key, m.New, m.Old)
		}
	}
	// One transaction cannot delete the branch "a" and create "a/b".
	for _, script := range []string{deletions.String(), others.String()} {
		if script == "" {
			continue
		}
		update := c.inert("update-ref", "-m", reason, "--no-deref", "-z", "--stdin")
		update.stdin = strings.NewReader(script)
		if err := update.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// InitCheckout makes a repository with no hooks in the existing folder root.
func InitCheckout(ctx context.Context, root, format string) (*Checkout, error) {
	args := []string{"init", "--quiet", "--template=", "--initial-branch=main", "--object-format=" + format, "--", root}
	dir := filepath.Join(root, ".git")
	return &Checkout{Root: root, GitDir: dir, CommonDir: dir, Format: format}, call{args: args, env: ownEnv()}.run(ctx)
}

// RegisterSubmodule takes a submodule's URL from .gitmodules into the settings
// of both repositories, as a clone would. It fetches nothing.
func (c *Checkout) RegisterSubmodule(ctx context.Context, path string) error {
	if err := c.inert("submodule", "--quiet", "init", "--", path).run(ctx); err != nil {
		return err
	}
	inner := At(filepath.Join(c.Root, path, ".git"))
	if err := inner.git("config", "--local", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*").run(ctx); err != nil {
		return err
	}
	return c.inert("submodule", "--quiet", "sync", "--", path).run(ctx)
}
