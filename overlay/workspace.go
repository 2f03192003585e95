package overlay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"example.com/git-escrow/internal/checkouts"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/scratch"
	"example.com/git-escrow/overlay/internal/stored"
	"example.com/git-escrow/overlay/internal/workspace"
)

// A Workspace is one task's own copy of a checkout. A run opens it, mounts it,
// and once the command has ended calls Collect and Propose.
type Workspace struct {
	door     *Door
	task     *ledger.Task
	checkout *git.Checkout
	Options
	dir     string
	state   pool.State
	resumed bool
	marked  bool // this run has noted that the copy is not on disk
	lock    *os.File
	copy    *workspace.Workspace
	agreed  *agreed
	dotenvs *dotenvs
	outside scratch.Folders
	// migrated is the state in version 1, until its files have been brought over.
	migrated *pool.State

	background sync.WaitGroup
	stop       context.CancelFunc // ends that work
	started    func() error       // records the run, once its copy is complete

	lent  map[string][]string // by file, the entries to "always allow" that earlier tasks made
	found *collection         // what Collect saw
	notes []string
}

// Options are what a workspace needs to know of the run.
type Options struct {
	Home     string                           // the user's home folder, which is scratch inside
	Settings []git.Setting                    // those in force in the checkout
	Say      func(format string, args ...any) // tells the user something at once
	LetIn    func(variable string) bool       // reports whether a secret of a .env file stays real
	// NoMounts means that the sandbox cannot show the workspace at the checkout's path.
	NoMounts bool
}

// RootOf returns where a task's checkout is now, as far as that can be found out.
func RootOf(ctx context.Context, home config.Home, task *ledger.Task) string {
	state, _ := pool.ReadState(pool.Dir(home, task.ID))
	old := &git.Checkout{Root: string(task.Checkout), GitDir: filepath.Join(string(task.Checkout), ".git")}
	if c, err := git.Find(ctx, old.Root); err == nil && c.Root == old.Root {
		old = c
	}
	return checkouts.Find(ctx, home, state.Checkout, old).Root
}

// Open returns the task's workspace: a fresh copy of the checkout, or as its last
// run left it. It must be closed.
func Open(ctx context.Context, door *Door, task *ledger.Task, checkout *git.Checkout, o Options) (*Workspace, error) {
	if checkout.Root == "" {
		return nil, errors.New("a bare repository has no files to work on; change to a checkout and try again")
	}
	home := door.home()
	w := &Workspace{door: door, task: task, checkout: checkout, Options: o, dir: pool.Dir(home, task.ID), outside: scratch.For(home, task.ID, checkout.Root, o.Home)}
	id := checkouts.Mark(home, checkout)
	idle := cmp.Or(id, nofollow.SumOf([]byte(checkout.Root))[:26])
	err := pool.Take(home, idle, w.dir)
	if err == nil {
		w.lock, err = filelock.TakeWithin(ctx, filepath.Join(w.dir, "lock"), 10*time.Second)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the workspace of task %.8s: %w", task.ID, err)
	}
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	w.stop, w.started = stop, sync.OnceValue(func() error {
		if err := stored.WriteJSON(pool.StateFile(w.dir), w.state, false); err != nil {
			return err
		}
		return w.flushSoon(background)
	})
	w.state = pool.State{Version: pool.Version, Root: text.Raw(checkout.Root), Checkout: id, Pool: idle, Run: rand.Text()}
	err = w.begin(ctx)
	w.background.Go(func() { pool.Tidy(background, home, time.Second) })
	if err != nil {
		if !w.resumed {
			_ = sandbox.RemoveAll(w.dir) // it may have filled the disk
		}
		w.Close()
		return nil, fmt.Errorf("cannot make the task's workspace: %w", err)
	}
	return w, nil
}

func (w *Workspace) begin(ctx context.Context) error {
	last, err := pool.ReadState(w.dir)
	w.resumed = !errors.Is(err, fs.ErrNotExist)
	if markErr := w.markUnsynced(); markErr != nil || w.resumed && err != nil {
		return cmp.Or(markErr, err)
	}
	if _ = os.RemoveAll(w.signals()); !w.resumed {
		_ = os.Remove(agreedFile(w.dir))
	}
	if w.agreed, err = readAgreed(w.dir); err != nil {
		return err
	}
	if w.dotenvs, err = readDotenvs(w.dir); err != nil {
		return err
	}
	w.copy, err = workspace.Open(w.dir, w.checkout, excludesFile(w.Settings, w.checkout.Root))
	if w.NoMounts {
		if err := w.copy.ShowInPlace(); err != nil {
			return err
		}
	}
	defer w.reportProgress()()
	switch {
	case !w.resumed:
		return w.copy.Refresh(ctx) // a copy that cannot be read is made anew
	case last.Version == 1:
		return w.migrate(ctx, last)
	case err != nil:
		return err
	}
	// From here on, what an earlier run staged is no longer all that the task has.
	if err := stored.WriteJSON(pool.StateFile(w.dir), w.state, false); err != nil || w.task.InPlace {
		return err // a live task's first round brings in the user's changes
	}
	return w.follow(ctx, last.GitUnchanged)
}

// reportProgress says what takes so long, until done is called.
func (w *Workspace) reportProgress() (done func()) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for pause := time.Second; ; pause = 10 * time.Second {
			select {
			case <-stop:
				return
			case <-time.After(pause):
				w.Say("copying the checkout for the task (%s so far); later tasks copy only what has changed", text.Count(int(w.copy.Placed.Load()), "file"))
			}
		}
	}()
	return func() { close(stop); <-stopped }
}

// List returns what the task has from a folder of the checkout. The top is "".
func (w *Workspace) List(dir string) ([]fs.DirEntry, error) {
	return w.copy.Tree.Find(path.Clean(dir)).List(), nil
}

// Root returns where the task finds its copy of the checkout.
func (w *Workspace) Root() string { return w.copy.Seen(w.checkout.Root) }

// Mounts adds to the sandbox of the task's command its copy of the checkout, and
// keeps what it writes to its scratch folders.
func (w *Workspace) Mounts(ctx context.Context, spec sandbox.Spec) (_ sandbox.Spec, err error) {
	if spec, err = w.mounts(ctx, spec); err == nil && w.lent == nil {
		w.lendAllowed(ctx, &spec)
	}
	return spec, err
}

func (w *Workspace) mounts(ctx context.Context, spec sandbox.Spec) (_ sandbox.Spec, err error) {
	if w.task.InPlace {
		if err := os.MkdirAll(w.signals(), 0o700); err != nil {
			return spec, err
		}
		spec.Mounts = append(slices.Clone(spec.Mounts), sandbox.Mount{Target: SignalsInside, Source: w.signals()})
	}
	if spec, err = w.copy.Mounts(ctx, spec); err != nil {
		return spec, err
	}
	if err := w.finishMigration(); err != nil {
		return spec, err
	}
	if err := w.started(); err != nil {
		return spec, err
	}
	return w.outside.Keep(spec)
}

// allReadOnly is Mounts for the sandbox that runs Export, which can change nothing.
func (w *Workspace) allReadOnly(ctx context.Context, spec sandbox.Spec) (sandbox.Spec, error) {
	return readOnly(w.mounts(ctx, spec))
}

// copyReadOnly is allReadOnly without the scratch folders, which a running task is using.
func (w *Workspace) copyReadOnly(ctx context.Context, spec sandbox.Spec) (sandbox.Spec, error) {
	return readOnly(w.copy.Mounts(ctx, spec))
}

func readOnly(spec sandbox.Spec, err error) (sandbox.Spec, error) {
	for i, m := range spec.Mounts {
		if m.Kind == sandbox.Bind {
			spec.Mounts[i].Kind = sandbox.ReadOnly
		}
	}
	return spec, err
}

// Notes returns what the user should be told once the task has ended.
func (w *Workspace) Notes() []string { return slices.Clone(w.notes) }

func (w *Workspace) note(format string, args ...any) {
	w.notes = append(w.notes, text.Line(fmt.Sprintf(format, args...)))
}

// Close ends the work in the background. What the task wrote stays, unless it has been applied.
func (w *Workspace) Close() {
	w.forgetCollection()
	if w.marked && w.lock != nil && pool.Unfinished(w.door.home(), w.task.ID) {
		_ = w.flush() // it has ended early, and may be resumed
	}
	w.release()
	w.outside.Tidy()
	w.stop()
	w.background.Wait()
}

// release lets others use the workspace.
func (w *Workspace) release() {
	if w.lock != nil {
		_ = w.lock.Close()
		w.lock = nil
	}
}
