package git

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// LocalState is what a person's work has made of a repository, apart from its
// objects and hooks. It maps a key to a value, and an absent key has
// the empty value:
//
//	HEAD            a branch's full name, or a commit's id
//	refs/...        an id, for branches, tags, notes and remote-tracking branches
//	setting:KEY     each value in the repository's own configuration file, quoted
//	upstream:BRANCH "REMOTE REF"
//	index:PATH      "MODE ID STAGE FLAG" for each stage, joined by commas
//	stashes         "ID MESSAGE" lines, oldest first
//	operation:FILE  the name of the unfinished operation that FILE belongs to
type LocalState map[string]string

// The keys of a LocalState, and their prefixes.
const (
	KeyHead      = "HEAD"
	KeyStashes   = "stashes"
	KeyUpstream  = "upstream:"
	KeySetting   = "setting:"
	KeyIndex     = "index:"
	KeyOperation = "operation:"
)

// The flags of an IndexEntry.
const (
	FlagNone        = "-"
	FlagSkip        = "skip"   // outside a sparse checkout
	FlagIntentToAdd = "intent" // git add -N
)

// operations names the files by which git knows of an unfinished operation.
var operations = [][2]string{
	{"MERGE_HEAD", "merge"}, {"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"},
	{"rebase-merge", "rebase"}, {"rebase-apply", "rebase"}, {"sequencer", "cherry-pick"}, {"BISECT_LOG", "bisect"},
}

// OperationName returns the operation that a file of the git directory marks.
func OperationName(file string) string {
	for _, operation := range operations {
		if operation[0] == file {
			return operation[1]
		}
	}
	return ""
}

// HeadCommit returns the commit that HEAD is at, or "" on an unborn branch.
func (s LocalState) HeadCommit() string {
	if IsID(s[KeyHead]) {
		return s[KeyHead]
	}
	return s[s[KeyHead]]
}

// StashList splits the value of KeyStashes into its lines.
func StashList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == '\n' })
}

// Tips returns each id that a ref, HEAD or a stash names, once.
func (s LocalState) Tips() []string {
	var tips []string
	for key, value := range s {
		if IsID(value) && (key == KeyHead || strings.HasPrefix(key, "refs/")) {
			tips = append(tips, value)
		}
	}
	for _, stash := range StashList(s[KeyStashes]) {
		id, _, _ := strings.Cut(stash, " ")
		tips = append(tips, id)
	}
	slices.Sort(tips)
	return slices.Compact(tips)
}

// An IndexEntry is one stage of a path in the index.
type IndexEntry struct{ Mode, ID, Stage, Flag string }

// IndexEntries splits the value of an index key. It checks nothing.
func IndexEntries(value string) []IndexEntry {
	if value == "" {
		return nil
	}
	var entries []IndexEntry
	for entry := range strings.SplitSeq(value, ",") {
		f := append(strings.SplitN(entry, " ", 4), "", "", "")
		entries = append(entries, IndexEntry{f[0], f[1], f[2], f[3]})
	}
	return entries
}

func (e IndexEntry) String() string { return e.Mode + " " + e.ID + " " + e.Stage + " " + e.Flag }

// inert prepares a call in the checkout that starts no hook or monitor.
func (c *Checkout) inert(args ...string) call {
	inert := At(c.GitDir).git(append([]string{"--work-tree=" + c.Root, "-c", "core.fsync=reference,index"}, args...)...)
	inert.dir = c.Root
	inert.env = append(inert.env, "GIT_COMMITTER_NAME=git-escrow", "GIT_COMMITTER_EMAIL=git-escrow@localhost")
	return inert
}

// unfiltered is inert for a call that may read the work tree. It starts no
// filter either, since a filter may be a script that a task has just changed.
func (c *Checkout) unfiltered(ctx context.Context, args ...string) (call, error) {
	out, err := c.inert("config", "-z", "--name-only", "--get-regexp", `^filter\.`).output(ctx)
	if err != nil && !exited(err, 1) {
		return call{}, err
	}
	unfiltered, keys := c.inert(args...), nulFields(out)
	for i, key := range keys {
		unfiltered.env = append(unfiltered.env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=", i))
	}
	unfiltered.env = append(unfiltered.env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(keys)))
	return unfiltered, nil
}

func nulFields(out []byte) []string {
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
}

// LocalRefs returns the part of the state whose keys start with "refs/", and
// refs/stash.
func (c *Checkout) LocalRefs(ctx context.Context) (LocalState, error) {
	out, err := c.inert("for-each-ref", "--format=%(objectname) %(refname) %(symref)",
		"refs/heads/", "refs/tags/", "refs/remotes/", "refs/notes/", "refs/stash").output(ctx)
	state := LocalState{}
	for line := range strings.Lines(string(out)) {
		if f := strings.Split(strings.TrimSuffix(line, "\n"), " "); len(f) == 3 && f[2] == "" {
			state[f[1]] = f[0]
		}
	}
	return state, err
}

// HeadState is LocalRefs with HEAD.
func (c *Checkout) HeadState(ctx context.Context) (LocalState, error) {
	state, err := c.LocalRefs(ctx)
	if err != nil {
		return nil, err
	}
	return state, c.readHead(ctx, state)
}

// LocalState reads the whole state. It starts none of the repository's programs.
func (c *Checkout) LocalState(ctx context.Context) (LocalState, error) {
	state, err := c.HeadState(ctx)
	for _, read := range []func(context.Context, LocalState) error{c.readStashes, c.readSettings, c.readIndex} {
		if err == nil {
			err = read(ctx, state)
		}
	}
	if err != nil {
		return nil, err
	}
	unfinished, err := c.Operations(ctx)
	maps.Copy(state, unfinished)
	return state, err
}

// Operations returns the part of the state that names unfinished operations.
func (c *Checkout) Operations(ctx context.Context) (LocalState, error) {
	state := LocalState{}
	_, noReftables := os.Stat(filepath.Join(c.CommonDir, "reftable"))
	for _, operation := range operations {
		_, err := os.Lstat(filepath.Join(c.GitDir, operation[0]))
		if err != nil && noReftables == nil && (operation[0] == "CHERRY_PICK_HEAD" || operation[0] == "REVERT_HEAD") {
			// With reftables these are refs. The name in full tells them from a branch of that name.
			found, refErr := c.inert("rev-parse", "--quiet", "--verify", "--symbolic-full-name", operation[0]).line(ctx)
			if refErr != nil && !exited(refErr, 1) {
				return nil, refErr
			} else if refErr == nil && !strings.HasPrefix(found, "refs/") {
				err = nil
			}
		}
		if err == nil {
			state[KeyOperation+operation[0]] = operation[1]
		}
	}
	return state, nil
}

func (c *Checkout) readHead(ctx context.Context, state LocalState) error {
	head, err := c.Repo().Head(ctx)
	if err == nil && head == "" {
		head, err = c.Repo().Resolve(ctx, "HEAD")
	}
	state[KeyHead] = head
	return err
}

func (c *Checkout) readStashes(ctx context.Context, state LocalState) error {
	if state["refs/stash"] == "" {
		return nil
	}
	delete(state, "refs/stash")
	out, err := c.inert("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "refs/stash", "--").output(ctx)
	if stashes := StashList(string(out)); len(stashes) > 0 {
		slices.Reverse(stashes)
		state[KeyStashes] = strings.Join(stashes, "\n")
	}
	return err
}

// SettingValues splits the value of a setting's key. It reports whether that is well formed.
func SettingValues(value string) (values []string, ok bool) {
	for value != "" {
		quoted, err := strconv.QuotedPrefix(value)
		if err != nil {
			return nil, false
		}
		plain, _ := strconv.Unquote(quoted)
		values, value = append(values, plain), strings.TrimPrefix(value[len(quoted):], " ")
	}
	return values, true
}

func (c *Checkout) readSettings(ctx context.Context, state LocalState) error {
	if _, err := os.Stat(filepath.Join(c.CommonDir, "config")); err != nil {
		return nil
	}
	out, err := c.inert("config", "--local", "-z", "--list").output(ctx)
	if err != nil {
		return err
	}
	settings := map[string]string{}
	for _, setting := range nulFields(out) {
		key, value, hasValue := strings.Cut(setting, "\n")
		if !hasValue {
			value = "true"
		}
		if section, _, name := (Setting{Key: key}).Parts(); section == "branch" && (name == "remote" || name == "merge") {
			settings[strings.TrimPrefix(key, "branch.")] = value
		} else {
			state[KeySetting+key] = strings.TrimPrefix(state[KeySetting+key]+" "+strconv.Quote(value), " ")
		}
	}
	for key, remote := range settings {
		if branch, ok := strings.CutSuffix(key, ".remote"); ok && settings[branch+".merge"] != "" {
			state[KeyUpstream+branch] = remote + " " + settings[branch+".merge"]
		}
	}
	return nil
}

func (c *Checkout) readIndex(ctx context.Context, state LocalState) error {
	out, err := c.inert("ls-files", "-z", "--stage", "-t").output(ctx)
	if err != nil {
		return err
	}
	var empty []string
	for _, line := range nulFields(out) {
		head, path, _ := strings.Cut(line, "\t")
		f := strings.Split(head, " ")
		if len(f) != 4 {
			return fmt.Errorf("cannot read the index: git listed %q", line)
		}
		entry := IndexEntry{f[1], f[2], f[3], FlagNone}
		if f[0] == "S" {
			entry.Flag = FlagSkip
		} else if entry.Stage == "0" && entry.ID == emptyObjects[c.Format].blob {
			empty = append(empty, path)
		}
		state[KeyIndex+path] = strings.TrimPrefix(state[KeyIndex+path]+","+entry.String(), ",")
	}
	return c.markIntents(ctx, state, empty)
}

// markIntents finds which of the index's empty files are only intended.
func (c *Checkout) markIntents(ctx context.Context, state LocalState, empty []string) error {
	if len(empty) == 0 {
		return nil
	}
	out, err := c.inert("diff-index", "--cached", "--ita-invisible-in-index", "--ignore-submodules", "--name-only", "-z", emptyObjects[c.Format].tree).output(ctx)
	staged := map[string]bool{}
	for _, path := range nulFields(out) {
		staged[path] = true
	}
	for _, path := range empty {
		if !staged[path] {
			state[KeyIndex+path] = strings.TrimSuffix(state[KeyIndex+path], FlagNone) + FlagIntentToAdd
		}
	}
	return err
}

var emptyObjects = map[string]struct{ blob, tree string }{
	"sha1":   {"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "4b825dc642cb6eb9a060e54bf8d69288fbee4904"},
	"sha256": {"473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813", "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"},
}

// BusyBranches returns the branches that the repository's other work trees are on.
func (c *Checkout) BusyBranches(ctx context.Context) (map[string]bool, error) {
	busy := map[string]bool{}
	if _, err := os.Stat(filepath.Join(c.CommonDir, "worktrees")); err != nil {
		return busy, nil
	}
	own, err := c.Repo().Head(ctx)
	if err != nil {
		return nil, err
	}
	out, err := c.inert("worktree", "list", "--porcelain", "-z").output(ctx)
	for _, field := range nulFields(out) {
		if branch, ok := strings.CutPrefix(field, "branch "); ok && branch != own {
			busy[branch] = true
		}
	}
	return busy, err
}

// OtherRefs returns "ID NAME" for each ref that is no part of a LocalState, and that outlasts a command.
func (c *Checkout) OtherRefs(ctx context.Context) ([]string, error) {
	out, err := c.inert("for-each-ref", "--format=%(objectname) %(refname)").output(ctx)
	return slices.DeleteFunc(StashList(string(out)), func(line string) bool {
		kind := append(strings.SplitN(line, "/", 3), "")[1]
		return slices.Contains([]string{"heads", "tags", "remotes", "notes", "stash", "bisect", "rewritten", "prefetch"}, kind)
	}), err
}
