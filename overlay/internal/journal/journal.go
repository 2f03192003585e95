// Package journal changes a checkout wholly or not at all, also across a crash, and keeps what undo needs.
package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/stored"
	"example.com/git-escrow/overlay/internal/workspace"
)

// Version is that of the stored journals and receipts.
const Version = 1

// The phases of a journal. An interruption before phaseDone is taken back, and
// one after it is finished.
const (
	phasePreparing = "preparing" // only scratch folders exist
	phaseFiles     = "files"     // the steps are being made
	phaseRefs      = "refs"      // the moves are being made
	phaseDone      = "done"      // all has landed
)

// A Journal lists the steps of one change to a checkout, and is on disk before
// the first. Afterwards it is the receipt that undo works from.
type Journal struct {
	Version int       `json:"version"`
	Phase   string    `json:"phase"`
	Task    string    `json:"task"`
	Record  string    `json:"record"`
	Run     string    `json:"run,omitempty"`
	Undo    bool      `json:"undo,omitempty"` // it takes that record back
	Time    time.Time `json:"time"`

	Roots    []text.Raw `json:"roots"`
	Checkout string     `json:"checkout,omitempty"` // the id of the first root
	// Scratch starts the name of the folder where new files are made and old ones
	// set aside. It is in each root, since only there is a rename atomic.
	Scratch string      `json:"scratch"`
	Steps   []Step      `json:"steps"`
	Repos   []RepoMoves `json:"repos"`

	Home config.Home `json:"-"`
}

// A Step exchanges what is at one path, a whole folder if need be. Step N sets
// the old aside as "old-N" in its root's scratch folder, and takes "new-N" from there.
type Step struct {
	Root int      `json:"root"`
	Path text.Raw `json:"path"`
	Was  string   `json:"was,omitempty"` // fingerprints; empty for nothing
	Will string   `json:"will,omitempty"`
	// Modes, before and after, make it a step that only changes a folder's mode.
	Modes *[2]uint32 `json:"modes,omitempty"`
}

// RepoMoves is what a change does to the git state of one repository.
type RepoMoves struct {
	gitstate.Place
	Moves []git.Move `json:"moves"`

	Reflog []git.LogEntry `json:"-"` // it is added last, and never taken back
}

func OldName(n int) string { return "old-" + strconv.Itoa(n) }
func NewName(n int) string { return "new-" + strconv.Itoa(n) }

func (j *Journal) scratchName(root int) string { return j.Scratch + "-" + strconv.Itoa(root) }

func (j *Journal) ScratchDir(root int) string {
	return filepath.Join(string(j.Roots[root]), j.scratchName(root))
}

// File is where a checkout's journal is while a change is being made.
func File(home config.Home, root string) string {
	return filepath.Join(home.State, "files", "journals", nofollow.SumOf([]byte(root))[:16]+".json")
}

// ReceiptDir holds what undo needs to take back one applied action.
func ReceiptDir(home config.Home, task, record string) string {
	return filepath.Join(home.State, "files", "applied", filepath.Base(task), record)
}

func ReceiptFile(dir string) string { return filepath.Join(dir, "receipt.json") }

func (j *Journal) file() string { return File(j.Home, string(j.Roots[0])) }

func (j *Journal) enter(phase string) error {
	j.Phase = phase
	return stored.WriteJSON(j.file(), j, true)
}

// lockJournal takes the lock on a journal, and settles one that is left over.
func lockJournal(ctx context.Context, home config.Home, file string, patience time.Duration) (*os.File, error) {
	if _, err := home.Dir("files", "journals"); err != nil {
		return nil, err
	}
	lock, err := filelock.TakeWithin(ctx, strings.TrimSuffix(file, ".json")+".lock", patience)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the checkout: %w", err)
	}
	left := &Journal{Home: home}
	if err = stored.ReadJSON(file, left, Version); errors.Is(err, fs.ErrNotExist) {
		return lock, nil
	} else if err == nil {
		left.removeLocks()
		err = left.end(git.HoldingOpen(ctx, lock))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot settle an interrupted change to a checkout, listed in %q: %w", file, err), lock.Close())
	}
	return lock, nil
}

// Settle finishes or takes back an interrupted change to a checkout, if there is one.
func Settle(ctx context.Context, home config.Home, root string) error {
	file := File(home, root)
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lock, err := lockJournal(ctx, home, file, lockPatience)
	if err != nil {
		return err
	}
	return lock.Close()
}

const lockPatience = 5 * time.Minute

// Recover finishes or takes back each change to a checkout that was
// interrupted. It leaves alone those that are still being made.
func Recover(ctx context.Context, home config.Home) error {
	dir := filepath.Dir(File(home, ""))
	files, _ := os.ReadDir(dir)
	var failed error
	for _, file := range files {
		if strings.HasSuffix(file.Name(), ".json") {
			if lock, err := lockJournal(ctx, home, filepath.Join(dir, file.Name()), 0); err == nil {
				_ = lock.Close()
			} else if !errors.Is(err, filelock.ErrBusy) {
				failed = errors.Join(failed, err)
			}
		}
	}
	return failed
}

// CarryOut makes a change to a checkout, wholly or not at all. Prepare fills
// the scratch folders and lists the steps. An error that is a refusal leaves
// the checkout as it was.
func (j *Journal) CarryOut(ctx context.Context, prepare func(context.Context, *Opened) error) error {
	lock, err := lockJournal(ctx, j.Home, j.file(), lockPatience)
	if err != nil {
		return Refuse(err)
	}
	defer lock.Close()
	ctx = git.HoldingOpen(ctx, lock)
	j.Version, j.Time, j.Scratch = Version, time.Now(), workspace.ScratchPrefix+strings.ToLower(rand.Text()[:8])
	failed := j.forward(ctx, prepare)
	if failed != nil && j.Phase == phaseDone {
		// It is not known whether that phase reached the disk.
		if err := j.enter(phaseRefs); err != nil {
			return errors.Join(failed, err)
		}
	}
	switch err := j.end(context.WithoutCancel(ctx)); {
	case failed == nil && j.hasReceipt():
		return nil // what is left to tidy, the next command tidies
	case failed == nil:
		return err
	case err != nil:
		return fmt.Errorf("%w; and cannot yet take back what was done: %w", failed, err)
	}
	return Refuse(failed)
}

func (j *Journal) hasReceipt() bool {
	_, err := os.Stat(ReceiptFile(ReceiptDir(j.Home, j.Task, j.Record)))
	return (err == nil) != j.Undo
}

func (j *Journal) forward(ctx context.Context, prepare func(context.Context, *Opened) error) error {
	if err := j.enter(phasePreparing); err != nil {
		return err
	}
	at, err := j.openRoots(true)
	if err != nil {
		return err
	}
	defer at.close()
	if err := prepare(ctx, at); err != nil {
		return err
	}
	if err := errors.Join(ctx.Err(), j.enter(phaseFiles)); err != nil {
		return err
	}
	for n := range j.Steps {
		if err := at.make(ctx, n); err != nil {
			return err
		}
	}
	if err := at.sync(); err != nil {
		return err
	}
	if err := j.moveRefs(ctx); err != nil {
		return err
	}
	return j.enter(phaseDone)
}

func (j *Journal) moveRefs(ctx context.Context) error {
	if len(j.Repos) == 0 {
		return ctx.Err()
	}
	for i, repo := range j.Repos {
		now, err := repo.Checkout().LocalState(ctx)
		if err != nil {
			return err
		}
		left, contested := gitstate.Rebase(repo.Moves, now)
		if len(contested) > 0 {
			return fmt.Errorf("%q has just been changed outside the task", gitstate.PlaceOf(".", contested[0]))
		}
		j.Repos[i].Moves = left
	}
	if err := j.enter(phaseRefs); err != nil {
		return err
	}
	reason := "escrow: task " + j.Task
	if j.Undo {
		reason = "escrow: undo task " + j.Task
	}
	defer j.beat()()
	for _, repo := range j.Repos {
		if err := repo.Checkout().ApplyMoves(ctx, reason, repo.Moves); err != nil {
			return err
		}
		if err := repo.Checkout().AddToReflogs(ctx, reason, repo.Reflog); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// end brings a journal to its close, forward or back. It can be repeated.
func (j *Journal) end(ctx context.Context) error {
	var err error
	if j.Phase == phaseDone {
		err = j.finish()
	} else if j.Phase != phasePreparing {
		// Once all is back, a missing "new-N" must no longer read as placed.
		if err = j.takeBack(ctx); err == nil {
			err = j.enter(phasePreparing)
		}
	}
	if err != nil {
		return err
	}
	for root := range j.Roots {
		if err := sandbox.RemoveAll(j.ScratchDir(root)); err != nil {
			return err
		}
	}
	if err := os.Remove(j.file()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// A refusal is an error after which nothing has changed.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, boundary.ErrRefused} }

// Refuse marks an error after which nothing has changed.
func Refuse(err error) error { return refusal{err} }
