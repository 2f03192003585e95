package overlay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/filelock"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/sandbox"
	"example.com/git-escrow/internal/text"
)

const workspaceVersion = 1

// A Workspace is one task's copy-on-write view of a checkout. A run opens it,
// mounts it, and once the command has ended calls Collect and Propose.
type Workspace struct {
	door     *Door
	task     *ledger.Task
	checkout *git.Checkout
	dir      string
	state    workspaceState
	resumed  bool
	lock     *os.File
	layers   []string // the folders that are overlaid
	tables   []copiedTables

	stop     context.CancelFunc        // ends the work in the background
	swept    chan struct{}             // closed when the trash is no longer being emptied
	refsRead chan struct{}             // closed when the refs at the start are known
	start    func() (*baseline, error) // waits for the baseline

	found *collection // what Collect saw
	notes []string
}

type workspaceState struct {
	Version int      `json:"version"`
	Root    text.Raw `json:"root"`
	Since   int64    `json:"since"` // the first run's start, by the file system's clock
	Run     string   `json:"run"`   // new for each run, so that a stage tells whether it is the latest
}

func workspaceDir(home config.Home, task string) string {
	return filepath.Join(home.State, "tasks", filepath.Base(task), "overlay")
}

// Unfinished reports whether a task has an overlay to resume.
func Unfinished(home config.Home, task string) bool {
	_, err := os.Stat(filepath.Join(workspaceDir(home, task), "workspace.json"))
	return err == nil
}

// Open returns the task's workspace, new or as its last run left it. It must
// be closed.
func Open(ctx context.Context, door *Door, task *ledger.Task, checkout *git.Checkout) (*Workspace, error) {
	if checkout.Root == "" {
		return nil, errors.New("a bare repository has no files to work on; change to a checkout and try again")
	}
	w := &Workspace{door: door, task: task, checkout: checkout, dir: workspaceDir(door.home(), task.ID)}
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the task's overlay: %w", err)
	}
	var err error
	if w.lock, err = filelock.TakeWithin(ctx, filepath.Join(w.dir, "lock"), 10*time.Second); err != nil {
		return nil, fmt.Errorf("cannot open the overlay of task %.8s: %w", task.ID, err)
	}
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	w.stop, w.swept = stop, make(chan struct{})
	go func() {
		defer close(w.swept)
		sweep(background, door.home(), time.Second)
	}()
	if err := w.begin(background); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Workspace) begin(ctx context.Context) error {
	state, err := readWorkspaceState(w.dir)
	w.resumed = err == nil
	switch {
	case errors.Is(err, fs.ErrNotExist):
		info, err := w.lock.Stat() // it has just been made
		if err != nil {
			return err
		}
		state = workspaceState{Version: workspaceVersion, Root: text.Raw(w.checkout.Root), Since: info.ModTime().UnixNano()}
	case err != nil:
		return err
	case string(state.Root) != w.checkout.Root:
		return fmt.Errorf("task %.8s works on %q; resume it there", w.task.ID, state.Root)
	}
	state.Run = rand.Text()
	w.state = state
	if err := writeJSON(filepath.Join(w.dir, "workspace.json"), w.state, false); err != nil {
		return err
	}
	if !w.task.InPlace {
		w.addLayer(w.checkout.Root)
	}
	w.addLayer(w.checkout.CommonDir)
	w.addLayer(w.checkout.GitDir)
	return w.startBaseline(ctx)
}

func readWorkspaceState(dir string) (state workspaceState, err error) {
	err = readJSON(filepath.Join(dir, "workspace.json"), &state, workspaceVersion)
	return state, err
}

// addLayer overlays a folder, unless a layer covers it already.
func (w *Workspace) addLayer(dir string) {
	if _, _, covered := w.inUpper(dir); !covered {
		w.layers = append(w.layers, dir)
	}
}

func (w *Workspace) upperOf(layer string) string {
	return filepath.Join(w.dir, "upper", sumOf([]byte(layer))[:12])
}

// inUpper says where changes to a path of the host go.
func (w *Workspace) inUpper(name string) (upper, rel string, covered bool) {
	best := ""
	for _, layer := range w.layers {
		if under(name, layer) && len(layer) > len(best) {
			best = layer
		}
	}
	return w.upperOf(best), relative(name, best), best != ""
}

// Mounts returns what shows the checkout to the task. The result is good for
// one sandbox.
func (w *Workspace) Mounts() ([]sandbox.Mount, error) {
	<-w.refsRead // the task must not move a ref whose start is not known yet
	var mounts []sandbox.Mount
	if w.task.InPlace {
		var err error
		if mounts, err = w.inPlaceMounts(); err != nil {
			return nil, err
		}
	}
	for _, layer := range w.layers {
		mount := sandbox.Mount{Kind: sandbox.Overlay, Target: layer, Upper: w.upperOf(layer), Work: filepath.Join(w.dir, "work", rand.Text())}
		if err := errors.Join(makeUpper(layer, mount.Upper), os.MkdirAll(mount.Work, 0o700)); err != nil {
			return nil, fmt.Errorf("cannot make the task's overlay: %w", err)
		}
		mounts = append(mounts, mount)
	}
	return mounts, w.copyTables()
}

// makeUpper gives a new upper layer the mode of its folder, which the task sees.
func makeUpper(layer, upper string) error {
	if _, err := os.Lstat(upper); err == nil {
		return nil
	}
	info, err := os.Stat(layer)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(upper, 0o700), os.Chmod(upper, info.Mode().Perm()|0o700))
}

// Notes returns what the user should be told once the task has ended.
func (w *Workspace) Notes() []string { return slices.Clone(w.notes) }

func (w *Workspace) note(format string, args ...any) {
	w.notes = append(w.notes, text.Line(fmt.Sprintf(format, args...)))
}

// Close ends the work in the background. What the task wrote stays, unless it
// has been applied; an overlay that nothing was written to is removed.
func (w *Workspace) Close() {
	w.forgetCollection()
	if w.lock != nil {
		w.dropUnusedTables()
	}
	if w.lock != nil && w.state.Run != "" && w.pristine() {
		w.stop()
		w.remove()
	}
	w.release()
	w.stop()
	<-w.swept
}

// release waits for the baseline to be saved, and lets others use the overlay.
func (w *Workspace) release() {
	if w.start != nil {
		_, _ = w.start()
	}
	if w.lock != nil {
		_ = w.lock.Close()
		w.lock = nil
	}
}

func (w *Workspace) remove() {
	if w.start != nil {
		_, _ = w.start()
	}
	_ = removeWorkspace(w.door.home(), w.dir)
}

// pristine reports whether no upper layer holds anything.
func (w *Workspace) pristine() bool {
	uppers, err := os.ReadDir(filepath.Join(w.dir, "upper"))
	for _, upper := range uppers {
		if names, err := os.ReadDir(filepath.Join(w.dir, "upper", upper.Name())); err != nil || len(names) > 0 {
			return false
		}
	}
	return err == nil || errors.Is(err, fs.ErrNotExist)
}
