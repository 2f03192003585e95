package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// Undo takes back the changes that a task has applied to its checkout, the
// latest first, logs that a person did so, and returns their records. If any
// part has been touched since, it changes nothing of that application.
func (d *Door) Undo(ctx context.Context, task, by string) (records []*ledger.Record, err error) {
	if err := Recover(ctx, d.home()); err != nil {
		return nil, err
	}
	found, _ := os.ReadDir(receiptDir(d.home(), task, ""))
	var receipts []*journal
	for _, dir := range found {
		receipt := &journal{}
		if err := readJSON(receiptFile(receiptDir(d.home(), task, dir.Name())), receipt, journalVersion); err == nil {
			receipts = append(receipts, receipt)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(receipts) == 0 {
		return nil, fmt.Errorf("task %.8s has no applied file changes to take back; they can be undone once, for %d days", task, int(undoPeriod.Hours()/24))
	}
	slices.SortFunc(receipts, func(a, b *journal) int { return b.Time.Compare(a.Time) })
	for _, receipt := range receipts {
		record, err := d.boundary.Ledger().Record(ctx, receipt.Record)
		if err != nil {
			return records, err
		}
		j := &journal{home: d.home(), Task: task, Record: receipt.Record, Undo: true, Roots: receipt.Roots}
		if err := j.carryOut(ctx, receipt.prepareUndo); err != nil {
			return records, fmt.Errorf("cannot undo task %.8s: %w", task, err)
		}
		records = append(records, record)
		if err := d.boundary.Ledger().Note(ctx, ledger.Entry{Event: "undone", Action: record.ID, Kind: record.Kind, Repo: record.Repo, Target: record.Target, Task: task, By: by}); err != nil {
			return records, err
		}
	}
	return records, nil
}

// prepareUndo lists the steps that lead back from a receipt.
func (j *journal) prepareUndo(ctx context.Context, at *site) error {
	var touched []string
	for n, s := range slices.Backward(j.Steps) {
		untouched, err := at.addInverse(s, filepath.Join(receiptDir(at.home, j.Task, j.Record), strconv.Itoa(s.Root), oldName(n)))
		if err != nil {
			return err
		} else if !untouched {
			touched = append(touched, text.Line(s.Path))
		}
	}
	for _, repo := range j.Repos {
		now, err := repo.checkout().LocalState(ctx)
		if err != nil {
			return err
		}
		moves, contested := rebase(inverse(repo.Moves), now)
		for _, key := range contested {
			touched = append(touched, text.Line(placeOf(relative(string(repo.Root), string(j.Roots[0])), key)))
		}
		// Deleting the branch that the user has switched to would leave HEAD unborn.
		if !hasMove(moves, git.KeyHead) && slices.ContainsFunc(moves, func(m git.Move) bool { return string(m.Key) == now[git.KeyHead] && m.New == "" }) && len(now.Tips()) > 1 {
			touched = append(touched, ".git/HEAD")
		}
		at.Repos = append(at.Repos, repoMoves{repo.repoPlace, moves})
	}
	if slices.Sort(touched); len(touched) > 0 {
		return fmt.Errorf("%s changed after the task was applied, so nothing was taken back", few(slices.Compact(touched)))
	}
	for _, scratch := range at.scratches {
		if err := syncTree(scratch.root); err != nil {
			return err
		}
	}
	return nil
}

// addInverse adds the step that takes s back, unless its path has been touched.
// Kept is where the receipt has what s replaced.
func (at *site) addInverse(s step, kept string) (untouched bool, err error) {
	tree, name := at.trees[s.Root], string(s.Path)
	if s.Modes != nil {
		now, _ := tree.look(name)
		at.Steps = append(at.Steps, step{Root: s.Root, Path: s.Path, Modes: &[2]uint32{s.Modes[1], s.Modes[0]}})
		return now.is(kindFolder) && slices.Contains(s.Modes[:], now.Perm), nil
	}
	if now, err := tree.fingerprint(name); err != nil || now != s.Will {
		return err == nil && now == s.Was, nil
	}
	back, restored := step{Root: s.Root, Path: s.Path, Was: s.Will}, newName(len(at.Steps))
	if s.Was != "" {
		if err := duplicate(kept, filepath.Join(at.scratchDir(s.Root), restored)); err != nil {
			return false, err
		}
		if back.Will, err = at.scratches[s.Root].fingerprint(restored); err != nil {
			return false, err
		}
	}
	at.Steps = append(at.Steps, back)
	return true, nil
}
