package overlay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/journal"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/stored"
	"example.com/git-escrow/overlay/internal/workspace"
)

// Undo takes back the changes that a task has applied to its checkout, the
// latest first, logs that a person did so, and returns their records. What has
// been changed since is never overwritten: the door says what it did with that.
// If to is one of those records, it and the earlier ones stay.
func (d *Door) Undo(ctx context.Context, task, to, by string) (records []*ledger.Record, err error) {
	if err := journal.Recover(ctx, d.home()); err != nil {
		return nil, err
	}
	found, _ := os.ReadDir(journal.ReceiptDir(d.home(), task, ""))
	var receipts []*journal.Journal
	for _, dir := range found {
		receipt := &journal.Journal{}
		if err := stored.ReadJSON(journal.ReceiptFile(journal.ReceiptDir(d.home(), task, dir.Name())), receipt, journal.Version); err == nil {
			receipts = append(receipts, receipt)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(receipts) == 0 {
		return nil, fmt.Errorf("task %.8s has no applied file changes to take back; they can be undone once, for %d days", task, int(pool.UndoPeriod.Hours()/24))
	}
	slices.SortFunc(receipts, func(a, b *journal.Journal) int { return b.Time.Compare(a.Time) })
	if i := slices.IndexFunc(receipts, func(j *journal.Journal) bool { return j.Record == to }); i >= 0 {
		receipts = receipts[:i]
	} else if to != "" {
		return nil, fmt.Errorf("%.8s is not a change of task %.8s that stands; \"git escrow show %.8[2]s\" lists them", to, task)
	}
	for _, receipt := range receipts {
		record, err := d.boundary.Ledger().Record(ctx, receipt.Record)
		if err != nil {
			return records, err
		}
		if err := d.undo(ctx, receipt, record); err != nil {
			return records, fmt.Errorf("cannot undo task %.8s: %w", task, err)
		}
		records = append(records, record)
		if err := d.boundary.Undone(ctx, record, by); err != nil {
			return records, err
		}
	}
	return records, nil
}

// An undoing works out the steps that lead back from a receipt.
type undoing struct {
	*journal.Opened
	ctx     context.Context
	receipt *journal.Journal
	// The stage has the task's own versions, for merging. It is nil after gc.
	stage   *stage
	entries map[text.Raw]entry

	merged, aside, stays []string
}

func (d *Door) undo(ctx context.Context, receipt *journal.Journal, record *ledger.Record) error {
	if err := d.followReceipt(ctx, receipt); err != nil {
		return err
	}
	u := &undoing{receipt: receipt, entries: map[text.Raw]entry{}}
	if s, err := d.openStage(ctx, record); err == nil {
		defer s.close()
		u.stage = s
		for _, e := range s.Areas[0].Entries {
			u.entries[e.Path] = e
		}
	}
	j := &journal.Journal{Home: d.home(), Task: receipt.Task, Record: receipt.Record, Undo: true, Roots: receipt.Roots}
	if err := j.CarryOut(ctx, u.prepare); err != nil {
		return err
	}
	for _, said := range []struct {
		format string
		names  []string
	}{
		{"you have edited these since, and only the task's part is taken out: %s", u.merged},
		{"you have changed these since, so they stay, and what was there before the task is beside them as NAME" + u.suffix() + ": %s", u.aside},
		{"these have changed since, and stay: %s", u.stays},
	} {
		if slices.Sort(said.names); len(said.names) > 0 {
			d.Say(said.format, text.Line(strings.Join(slices.Compact(said.names), ", ")))
		}
	}
	return nil
}

func (u *undoing) suffix() string { return fmt.Sprintf(".before-%.8s", u.receipt.Task) }

func (u *undoing) prepare(ctx context.Context, at *journal.Opened) error {
	u.Opened, u.ctx = at, ctx
	// What makes a folder a work tree goes only if nothing of such a folder stays.
	isTreeStep := func(s journal.Step) bool { return s.Root > 0 && nofollow.Under(string(s.Path), "worktrees") }
	treesGo := false
	for _, last := range []bool{false, true} {
		for n, s := range slices.Backward(u.receipt.Steps) {
			if isTreeStep(s) != last || last && len(u.stays)+len(u.aside) > 0 {
				continue
			}
			treesGo = treesGo || last
			if err := u.takeBack(s, filepath.Join(journal.ReceiptDir(at.Home, u.receipt.Task, u.receipt.Record), strconv.Itoa(s.Root), journal.OldName(n))); err != nil {
				return err
			}
		}
	}
	for _, repo := range u.receipt.Repos {
		if err := u.moveBack(repo, treesGo && len(u.stays) == 0); err != nil {
			return err
		}
	}
	for _, scratch := range at.Scratches {
		if err := nofollow.SyncTree(scratch.Path(".")); err != nil {
			return err
		}
	}
	return nil
}

// moveBack adds the moves that lead back, but for what the user has built on.
func (u *undoing) moveBack(repo journal.RepoMoves, treesGo bool) error {
	now, err := repo.Checkout().LocalState(u.ctx)
	if err != nil {
		return err
	}
	busy, err := repo.Checkout().BusyBranches(u.ctx)
	moves, contested := gitstate.Rebase(gitstate.Inverse(repo.Moves), now)
	// HEAD and the index belong to the branch that the user has gone on with, or switched to.
	head := now[git.KeyHead]
	left := slices.ContainsFunc(repo.Moves, func(m git.Move) bool { return m.Key == git.KeyHead && string(m.New) != head && string(m.Old) != head })
	pinned := left || slices.Contains(contested, head)
	leaves := gitstate.HasMove(moves, git.KeyHead) && !pinned
	moves = slices.DeleteFunc(moves, func(m git.Move) bool {
		key := string(m.Key)
		branch := strings.Replace(key, git.KeyUpstream, "refs/heads/", 1)
		inUse := busy[branch] && !treesGo || branch == head && !leaves && (pinned || m.New == "" && key == head && len(now.Tips()) > 1)
		if inUse && key == branch {
			contested = append(contested, key)
		}
		return inUse || slices.Contains(contested, branch) || pinned && (key == git.KeyHead || strings.HasPrefix(key, git.KeyIndex))
	})
	for _, key := range contested {
		if !strings.HasPrefix(key, git.KeyIndex) {
			u.stays = append(u.stays, gitstate.PlaceOf(nofollow.Relative(string(repo.Root), string(u.Roots[0])), key))
		}
	}
	u.Repos = append(u.Repos, journal.RepoMoves{Place: repo.Place, Moves: moves})
	return err
}

// takeBack adds the steps that undo s. Kept is where the receipt has what s replaced.
func (u *undoing) takeBack(s journal.Step, kept string) error {
	tree, name := u.Trees[s.Root], string(s.Path)
	now, _ := tree.Look(name)
	if s.Modes != nil {
		if now.Is(nofollow.Dir) && now.Perm == s.Modes[1] {
			u.Steps = append(u.Steps, journal.Step{Root: s.Root, Path: s.Path, Modes: &[2]uint32{s.Modes[1], s.Modes[0]}})
		}
		return nil
	}
	fingerprint, err := tree.Fingerprint(name)
	switch {
	case err == nil && fingerprint == s.Will:
		return u.restore(s, name, fingerprint, kept)
	case fingerprint == s.Was:
		return nil
	}
	if merged, err := u.merge(s, now, fingerprint, kept); merged || err != nil {
		return err
	}
	if s.Was == "" && s.Root == 0 && now.Is(nofollow.Dir) && u.stage != nil {
		return u.removeOwn(name)
	}
	if s.Was == "" || s.Root > 0 || u.entries[s.Path].Ignored && isBuildOutput(name, true) {
		u.stays = append(u.stays, name)
		return nil
	}
	u.aside = append(u.aside, name)
	if _, err := tree.Look(name); err != nil { // its folder is gone
		name = strings.ReplaceAll(name, "/", "-")
	}
	return u.restore(s, name+u.suffix(), "", kept)
}

// restore adds a step that puts what s replaced at a path, in the place of what has that fingerprint.
func (u *undoing) restore(s journal.Step, name, fingerprint, kept string) (err error) {
	back, restored := journal.Step{Root: s.Root, Path: text.Raw(name), Was: fingerprint}, journal.NewName(len(u.Steps))
	if s.Was != "" {
		if err := nofollow.Duplicate(kept, filepath.Join(u.ScratchDir(s.Root), restored)); err != nil {
			return err
		}
		back.Will, err = u.Scratches[s.Root].Fingerprint(restored)
	}
	u.Steps = append(u.Steps, back)
	return err
}

// merge adds a step that takes the task's edit out of a text that the user has edited since, if it can.
func (u *undoing) merge(s journal.Step, now *nofollow.Node, fingerprint, kept string) (bool, error) {
	tasks := u.entries[s.Path].New
	info, err := os.Lstat(kept)
	if s.Root > 0 || err != nil || !info.Mode().IsRegular() || !tasks.Is(nofollow.File) || !now.Is(nofollow.File) || max(info.Size(), tasks.Size, now.Size) > workspace.MaxMerged {
		return false, nil
	}
	base, baseErr := io.ReadAll(u.stage.content(tasks))
	users, usersErr := u.Trees[0].Read(string(s.Path), now.Size)
	before, beforeErr := os.ReadFile(kept)
	if errors.Join(baseErr, usersErr, beforeErr, u.stage.verify(tasks)) != nil {
		return false, nil
	}
	merged, clean, err := git.MergeText(u.ctx, base, users, before)
	if !clean {
		return false, err
	}
	n, made := &nofollow.Node{Kind: nofollow.File, Perm: now.Perm, Size: int64(len(merged))}, journal.NewName(len(u.Steps))
	if now.Perm == tasks.Perm {
		n.Perm = uint32(info.Mode().Perm())
	}
	if err := u.Scratches[0].Create(made, n, strings.NewReader(string(merged))); err != nil {
		return false, err
	}
	will, err := u.Scratches[0].Fingerprint(made)
	u.Steps, u.merged = append(u.Steps, journal.Step{Path: s.Path, Was: fingerprint, Will: will}), append(u.merged, string(s.Path))
	return true, err
}

// removeOwn adds the steps that remove what is still the task's from a folder that it made.
func (u *undoing) removeOwn(dir string) error {
	own, whole, err := u.ownIn(dir)
	if whole {
		own = []string{dir}
	}
	for _, name := range own {
		fingerprint, printErr := u.Trees[0].Fingerprint(name)
		u.Steps, err = append(u.Steps, journal.Step{Path: text.Raw(name), Was: fingerprint}), errors.Join(err, printErr)
	}
	return err
}

// ownIn reports whether a path is wholly as the task made it, and else returns the largest parts of it that are.
func (u *undoing) ownIn(name string) (parts []string, whole bool, err error) {
	now, err := u.Trees[0].Look(name)
	made := u.entries[text.Raw(name)].New
	if !now.Is(nofollow.Dir) || !made.Is(nofollow.Dir) {
		if whole = matches(u.Trees[0], name, now, made); !whole {
			u.stays = append(u.stays, name)
		}
		return nil, whole, err
	}
	names, err := u.Trees[0].List(name)
	whole = true
	for _, base := range names {
		below, all, childErr := u.ownIn(path.Join(name, base))
		if all {
			below = []string{path.Join(name, base)}
		}
		parts, whole, err = append(parts, below...), whole && all, errors.Join(err, childErr)
	}
	return parts, whole, err
}
