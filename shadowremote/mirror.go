package shadowremote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
)

// mirrorsDir is the folder of the state that holds the mirrors. Each is a cache:
// deleting one loses nothing. A mirror serves any of its objects by id, so
// nothing may enter it that the real remote has not had.
const mirrorsDir = "mirrors"

var formats = []string{"sha1", "sha256"}

func (r *remote) mirror(format string) *git.Repo {
	sum := sha256.Sum256([]byte(r.name))
	return git.At(filepath.Join(r.home.State, mirrorsDir, fmt.Sprintf("%x-%s.git", sum[:12], format)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Mirror returns the mirror of a checkout's remote: its refs are the real
// remote's, and its HEAD is the real default branch. With refresh it fetches
// first. Without, it uses no network, and returns nil if there is no mirror yet.
func (d *Door) Mirror(ctx context.Context, checkout *git.Checkout, name, url string, refresh bool) (*git.Repo, error) {
	s := Session{Checkout: checkout, Name: name, URL: url}
	if refresh {
		return d.Refresh(ctx, s)
	}
	for _, format := range formats {
		if mirror := d.remoteOf(s).mirror(format); exists(mirror.Dir) {
			return mirror, nil
		}
	}
	return nil, nil
}

// Refresh brings the mirror of a session's remote up to date, and returns it.
func (d *Door) Refresh(ctx context.Context, s Session) (*git.Repo, error) {
	r := d.remoteOf(s)
	now, err := r.sync(ctx, time.Now(), s.Progress)
	if err != nil {
		return nil, err
	}
	return r.mirror(now.format), nil
}

// mirrorRefs returns nil unless there is a readable mirror in the format of s.
func (r *remote) mirrorRefs(ctx context.Context, s *snapshot) *git.Listing {
	if s == nil || !exists(r.mirror(s.format).Dir) {
		return nil
	}
	local, err := r.mirror(s.format).List(ctx)
	if err != nil {
		return nil
	}
	return local
}

func (r *remote) headIs(s *snapshot) bool {
	head := r.mirrorHead.Load()
	return head != nil && *head == s.defaultRef("")
}

// recent is sync for a caller that has shown no listing to a client, and so need
// not catch up with the latest one.
func (r *remote) recent(ctx context.Context, since time.Time) (*snapshot, error) {
	if s := r.synced.Load(); s != nil && !s.asked.Before(since) && exists(r.mirror(s.format).Dir) {
		return s, nil
	}
	return r.sync(ctx, since, nil)
}

// sync makes the mirror match the real remote as of since or later, and returns
// those refs. If that takes long, progress hears of it.
func (r *remote) sync(ctx context.Context, since time.Time, progress io.Writer) (*snapshot, error) {
	s, err := r.list(ctx, since)
	if err != nil {
		return nil, err
	}
	mirror := r.mirror(s.format)
	current := func() *snapshot {
		if synced := r.synced.Load(); synced != nil && !synced.asked.Before(s.asked) && exists(mirror.Dir) {
			return synced
		}
		return nil
	}
	if synced := current(); synced != nil {
		return synced, nil
	}
	meter := startMeter(progress, "escrow: bringing its mirror of the real remote up to date")
	defer meter.stop()
	unlock, err := lockMirror(ctx, mirror, filelock.Exclusive)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if synced := current(); synced != nil {
		return synced, nil
	}
	if local := r.mirrorRefs(ctx, s); !s.matches(local) {
		if s, err = r.fetch(ctx, s, local != nil, meter); err != nil {
			return nil, r.explain(err)
		}
	}
	if head := s.defaultRef(""); !r.headIs(s) {
		if err := mirror.SetHead(ctx, head); err != nil {
			return nil, err
		}
		r.mirrorHead.Store(&head)
	}
	markUsed(mirror)
	r.synced.Store(s)
	return s, nil
}

// fetch updates the mirror. One that is missing or damaged is made anew.
func (r *remote) fetch(ctx context.Context, s *snapshot, usable bool, progress io.Writer) (*snapshot, error) {
	ctx, stop := context.WithTimeoutCause(ctx, transferTimeout, errNoAnswer)
	defer stop()
	u, err := r.upstream(ctx)
	if err != nil {
		return nil, err
	}
	mirror, asked := r.mirror(s.format), time.Now()
	take := func(into *git.Repo) error {
		f := git.Fetch{Refs: []string{"refs/*"}, Progress: progress}
		for _, namespace := range forgeNamespaces {
			f.Except = append(f.Except, namespace+"*")
		}
		return u.Mirror(ctx, into, f)
	}
	if usable {
		if err = take(mirror); err == nil {
			mergePacks(ctx, mirror)
		}
	}
	if !usable || err != nil && ctx.Err() == nil && !git.NeverReached(err) {
		err = r.build(ctx, s.format, take)
	}
	if err != nil {
		return nil, err
	}
	local, err := mirror.List(ctx)
	if err != nil {
		return nil, err
	}
	return s.with(local, asked), nil
}

// build makes the mirror aside, and moves it into place once it is whole.
func (r *remote) build(ctx context.Context, format string, take func(*git.Repo) error) error {
	mirror := r.mirror(format)
	scratch, err := os.MkdirTemp(filepath.Dir(mirror.Dir), scratchPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	built, err := r.borrow(ctx, scratch, format, take)
	if built == nil && !git.NeverReached(err) {
		if built, err = git.Init(ctx, filepath.Join(scratch, "fetched.git"), format); err == nil {
			err = take(built)
		}
	}
	if err == nil {
		err = built.PackRefs(ctx)
	}
	if err != nil {
		return err
	}
	r.mirrorHead.Store(nil)
	if err := os.Rename(mirror.Dir, filepath.Join(scratch, "damaged.git")); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return os.Rename(built.Dir, mirror.Dir)
}

// borrow downloads only what the checkout lacks, and then copies what the real
// remote's refs lead to, which leaves out the checkout's unpushed work. It
// returns nil if the checkout cannot lend: a shallow or partial one has gaps.
func (r *remote) borrow(ctx context.Context, scratch, format string, take func(*git.Repo) error) (*git.Repo, error) {
	checkout := r.source.checkout()
	if checkout == nil {
		return nil, nil
	}
	lender := git.At(checkout.CommonDir)
	if promised, _ := filepath.Glob(filepath.Join(lender.ObjectDir(), "pack", "*.promisor")); len(promised) > 0 || exists(filepath.Join(lender.Dir, "shallow")) {
		return nil, nil
	}
	thin, err := git.Init(ctx, filepath.Join(scratch, "thin.git"), format)
	if err != nil {
		return nil, err
	}
	thin = thin.Borrowing(lender)
	if err := take(thin); err != nil {
		return nil, err
	}
	whole, err := git.Init(ctx, filepath.Join(scratch, "whole.git"), format)
	if err == nil {
		err = whole.CopyRefs(ctx, thin)
	}
	if err != nil {
		return nil, err
	}
	return whole, nil
}

// fetchWanted adds to the mirror the forge's own refs that a client wants.
func (r *remote) fetchWanted(ctx context.Context, s *snapshot, wants map[string]bool, progress io.Writer) error {
	var refs []string
	for ref, id := range s.IDs {
		if wants[id] && !mirrored(ref) && (ref != "HEAD" || s.head == "") {
			refs = append(refs, ref)
		}
	}
	if len(refs) == 0 {
		return nil
	}
	// A branch with an open pull request has two names, and is here already.
	have := map[string]bool{}
	for ref, id := range s.IDs {
		have[id] = have[id] || mirrored(ref)
	}
	if refs = slices.DeleteFunc(refs, func(ref string) bool { return have[s.IDs[ref]] }); len(refs) == 0 {
		return nil
	}
	u, err := r.upstream(ctx)
	if err != nil {
		return err
	}
	meter := startMeter(progress, "escrow: fetching from the real remote")
	defer meter.stop()
	unlock, err := lockMirror(ctx, r.mirror(s.format), filelock.Exclusive)
	if err != nil {
		return err
	}
	defer unlock()
	if err := u.Mirror(ctx, r.mirror(s.format), git.Fetch{Refs: refs, Progress: meter}); err != nil {
		return r.explain(err)
	}
	return nil
}

// mergePacks keeps the packs few, since git opens them all and a stage links
// them all. The caller holds the lock. A failure costs only speed.
func mergePacks(ctx context.Context, mirror *git.Repo) {
	const mostFiles = 48
	if files, _ := os.ReadDir(filepath.Join(mirror.ObjectDir(), "pack")); len(files) > mostFiles {
		_ = mirror.MergePacks(ctx)
	}
}
