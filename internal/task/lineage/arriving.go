package lineage

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/facts"
)

// These follow the user's changes as they reach a task that is running.

// Hides reports whether the operator hides a path from tasks.
func (t *Tracker) Hides(name string) bool {
	return t.survey.resurvey(context.Background(), name).Hidden != nil
}

// TakesStandIns reports whether a path is a .env file whose secrets should stay outside.
func (t *Tracker) TakesStandIns(name string) bool {
	return isDotenv(name) && t.survey.resurvey(context.Background(), name).Dotenvs() != nil
}

// resurvey is Survey of one file.
func (f *Files) resurvey(ctx context.Context, name string) *Files {
	one := &Files{checkout: f.checkout}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if skipped(path.Base(dir), f.globs) {
			return one
		}
	}
	f.sort(one, name)
	one.dropFixtures(ctx)
	return one
}

// Arriving labels the task if another with the secret label has written to the
// checkout since this one began, as that may be among what arrives.
func (t *Tracker) Arriving(ctx context.Context) error {
	if secret, err := t.Secret(); secret || err != nil {
		return err
	}
	left, err := LabelledIn(ctx, t.ledger, t.repository.Checkout)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range slices.Concat(left.Files, left.Objects, left.Everything) {
		if m.Task != t.task && !t.survey.inherited[string(m.Name)].At.Equal(m.At) {
			t.record(facts.EventInherit, describe("changes", m), facts.LabelSecret)
		}
	}
	return t.save(ctx)
}

// Replace calls swap, which puts the file at incoming in the place of a path of the
// task's, or with no incoming removes that path. Swapping counts as no read.
func (t *Tracker) Replace(ctx context.Context, name, incoming string, swap func() error) error {
	var candidates []candidate
	if info, err := os.Lstat(incoming); err == nil && info.Mode().IsRegular() {
		candidates = slices.DeleteFunc(t.survey.resurvey(ctx, name).candidates, t.survey.isExcused)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var watched []*watchedFile
	if t.files != nil {
		watched = slices.DeleteFunc(slices.Clone(t.files.all), func(f *watchedFile) bool { return f.path != name })
	}
	if len(watched)+len(candidates) == 0 {
		return swap()
	}
	old := len(watched)
	for _, s := range candidates {
		f, err := t.holdIncoming(ctx, s, incoming)
		if err != nil {
			return cannotWatch(name, err)
		}
		watched = append(watched, f)
	}
	rewatch := func(uses use) (err error) {
		for _, f := range watched {
			watch, failed := t.files.events.add(f.held, uses)
			if err = errors.Join(err, failed); !slices.Contains(t.files.byWatch[watch], f) {
				t.files.byWatch[watch] = append(t.files.byWatch[watch], f)
			}
		}
		return err
	}
	if err := errors.Join(t.catchUp(), rewatch(opened|alone)); err != nil {
		return err
	}
	swapErr := swap()
	err := t.catchUp()
	if swapErr == nil {
		t.files.all = slices.DeleteFunc(t.files.all, func(f *watchedFile) bool {
			return slices.Contains(watched[:old], f) && f.held.Close() == nil
		})
		watched = watched[old:]
	}
	for _, f := range watched {
		if now := f.first; unix.Fstat(int(f.held.Fd()), &now) == nil && !f.opened {
			f.first = now // a rename changes its ctime
		}
	}
	return errors.Join(swapErr, err, rewatch(opened|linked|moved), t.save(ctx))
}

func (t *Tracker) holdIncoming(ctx context.Context, s candidate, incoming string) (*watchedFile, error) {
	if t.files == nil {
		if err := t.startWatching(ctx, &Files{checkout: t.survey.checkout}); err != nil {
			return nil, err
		}
	}
	held, err := os.Open(incoming)
	if err != nil {
		return nil, err
	}
	f := &watchedFile{candidate: s, held: held}
	t.files.all = append(t.files.all, f)
	return f, nil
}
