package overlay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// errPaused means that the user's changes cannot come in until one side does something.
var errPaused = errors.New("paused")

// An arrival is a change of the user's, on its way into the task's copy.
type arrival struct {
	entry
	original *nofollow.Node // the user's file
	tasks    *nofollow.Node // what it replaces
	temp     string         // its name among the incoming files
	content  []byte
}

// A delivery is one round's arrivals. The task is at work in its copy, so nothing there is trusted.
type delivery struct {
	*Live
	ctx                  context.Context
	host, tree, incoming *nofollow.Folder
	arrivals             []arrival
	imports              []gitstate.ImportRequest
	switched             bool // the user's HEAD is at another commit or branch
}

// receive brings the user's changes into the task's copy, but for the paths that the task has changed.
func (l *Live) receive(ctx context.Context, c changes) error {
	if c.isEmpty() {
		return nil
	}
	d := &delivery{Live: l, ctx: ctx}
	closeAll, err := d.open()
	defer closeAll()
	if err != nil {
		return err
	}
	settled := l.copy.Settling()
	files, young := l.liveScanner(ctx, c, l.users, false)
	files.tree, files.isOld, files.limits.PushPaths, files.limits.TaskSize = d.host, (*workspace.Entry).Unchanged, 1<<30, 1<<60
	if err := files.scan(".", l.copy.Tree); errors.Is(err, nofollow.ErrNoFolder) {
		return errAgain
	} else if err != nil {
		return err
	}
	kept, lastChange, err := d.gather(files)
	if err == nil && (c.git || l.users.gitMovedSince(time.Now().Add(-mostDelay))) {
		err = d.readMoves()
	}
	switch {
	case len(d.arrivals)+len(d.imports) > 0 && (!settled(lastChange) || d.switched && *young):
		return errAgain
	case err != nil:
		return err
	case d.switched && len(kept) > 0:
		l.pause(fmt.Sprintf("your commit or switch stays out of the task, which has its own changes to %s; approve or discard them", few(kept)))
		return errPaused
	}
	if err := d.deliver(); err != nil {
		return err
	} else if l.pause(""); *young {
		return errAgain
	}
	return nil
}

func (d *delivery) open() (closeAll func(), err error) {
	dir := filepath.Join(d.dir, "incoming")
	err = errors.Join(sandbox.RemoveAll(dir), os.Mkdir(dir, 0o700))
	var opened []*nofollow.Folder
	for name, folder := range map[string]**nofollow.Folder{d.checkout.Root: &d.host, d.copy.Files(): &d.tree, dir: &d.incoming} {
		if err == nil {
			if *folder, err = nofollow.Open(name); err == nil {
				opened = append(opened, *folder)
			}
		}
	}
	return func() {
		for _, folder := range opened {
			folder.Close()
		}
		_ = sandbox.RemoveAll(dir)
	}, err
}

// gather copies the user's changed files. It returns the paths that the task has
// changed too, which stay, and when the last of the others changed.
func (d *delivery) gather(files *scanner) (kept []string, lastChange time.Time, err error) {
	blocked := part{files: map[string]bool{}}
	for _, e := range files.entries {
		name, was := string(e.Path), d.copy.Tree.Find(string(e.Path))
		a := arrival{entry: e, original: files.stamps[e.Path], temp: strconv.Itoa(len(d.arrivals))}
		if path.Base(name) == ".git" || blocked.has(name) || d.copy.Covered(name) || d.lineage.Hides(name) {
			continue
		}
		if e.Old.Is(nofollow.File) && e.Old.Sum == "" && e.New != nil && e.New.Size == e.Old.Size && e.New.Mtime == e.Old.Mtime || e.Old != nil && !e.New.Is(nofollow.Dir) && matches(d.host, name, e.New, e.Old) {
			d.copy.Agree(name, e.Old, was.Copied(), a.original)
			continue
		}
		a.tasks, _ = d.tree.Look(name)
		if bothFolders := a.tasks.Is(nofollow.Dir) && (e.Old.Is(nofollow.Dir) || e.New.Is(nofollow.Dir)); !bothFolders && !was.Untouched(a.tasks) && (was != nil || a.tasks != nil) {
			if d.holdsAllowed(d.ctx, name) {
				continue // the two are merged when the task ends
			}
			blocked.files[name], kept = true, append(kept, text.Line(name))
			d.tasks.note(name) // its next round merges the two, or has a person decide
			continue
		}
		if a.original != nil {
			lastChange = latest(lastChange, time.Unix(0, a.original.Ctime))
		}
		if err := d.fetch(&a); err != nil {
			return nil, lastChange, err
		}
		d.arrivals = append(d.arrivals, a)
	}
	return kept, lastChange, nil
}

// fetch copies a file of the user's to the incoming ones.
func (d *delivery) fetch(a *arrival) error {
	name := string(a.Path)
	if a.New.Is(nofollow.Link) {
		return d.incoming.Symlink(a.temp, string(a.New.Link))
	} else if !a.New.Is(nofollow.File) {
		return nil
	}
	content, out := io.Pipe()
	defer content.Close()
	summed := make(chan string, 1)
	go func() {
		sum, err := d.host.CopyTo(out, name, a.New.Size)
		out.CloseWithError(err)
		summed <- sum
	}()
	// It gets the present time, so that it is newer than what the task has built.
	err := d.incoming.Create(a.temp, &nofollow.Node{Perm: a.New.Perm, Size: a.New.Size, Sparse: a.New.Sparse}, content)
	_ = content.Close()
	a.New.Sum = <-summed
	if now, _ := d.host.Look(name); !a.original.SameStamp(now) {
		return errAgain
	}
	if len(d.arrivals) < nofollow.FewFiles && a.New.Size <= workspace.MaxMerged && !d.users.isBulk(name) {
		a.content, _ = d.incoming.Read(a.temp, a.New.Size) // git has the files of a large change
	}
	return err
}

// readMoves finds what the user has done to each repository. Git's settings stay as the task got them.
func (d *delivery) readMoves() error {
	for _, repo := range d.copy.Repos() {
		host := d.copy.Host(repo)
		if _, err := os.Stat(host.GitDir); err != nil && repo.Path != "." {
			continue
		}
		was, wasErr := d.agreedState(d.ctx, repo)
		now, nowErr := host.LocalState(d.ctx)
		if err := errors.Join(wasErr, nowErr); err != nil {
			return err
		}
		request := gitstate.ImportRequest{Root: text.Raw(d.copy.Seen(host.Root)), Path: repo.Path, Moves: slices.DeleteFunc(gitstate.Differences(was, now), func(m git.Move) bool {
			return gitstate.IsSetting(string(m.Key)) || strings.HasPrefix(string(m.Key), git.KeyOperation)
		})}
		if was[git.KeyHead] != now[git.KeyHead] || was.HeadCommit() != now.HeadCommit() {
			d.switched, request.From = true, &[2]text.Raw{text.Raw(was[git.KeyHead]), text.Raw(was.HeadCommit())}
		}
		if len(request.Moves) > 0 {
			d.imports = append(d.imports, request)
		}
	}
	return nil
}

// deliver moves git's state first, since that may be refused, and then the files. The task's git waits meanwhile.
func (d *delivery) deliver() error {
	if len(d.arrivals)+len(d.imports) == 0 {
		return nil
	}
	if err := d.lineage.Arriving(d.ctx); err != nil {
		return err
	}
	// A file that a power cut has emptied would read as the task's change.
	var temps []string
	for _, a := range d.arrivals {
		temps = append(temps, a.temp)
	}
	if err := d.incoming.SyncPaths(temps); err != nil {
		return err
	}
	var refused error
	if len(d.imports) > 0 {
		busy := filepath.Join(d.signals(), "busy")
		defer os.Remove(busy)
		if err := errors.Join(d.copy.LinkNewObjects(d.ctx), os.WriteFile(busy, nil, 0o600)); err != nil {
			return err
		} else if d.copy.ViewIsLocked(d.tasks.lastChange()) || d.tasks.gitMovedSince(time.Now().Add(-quiet)) {
			return errAgain
		}
		if refused = d.importMoves(); refused != nil && d.switched {
			return refused
		}
	}
	var err error
	for _, a := range slices.Backward(d.arrivals) {
		if a.tasks != nil && (a.New == nil || a.New.Is(nofollow.Dir) != a.tasks.Is(nofollow.Dir)) {
			err = errors.Join(err, d.remove(a))
		}
	}
	for _, a := range d.arrivals {
		if a.New != nil {
			err = errors.Join(err, d.place(a))
		}
	}
	return errors.Join(err, refused)
}

func (l *Live) runImport(ctx context.Context, requests []gitstate.ImportRequest) error {
	encoded, err := json.Marshal(requests)
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	return l.inside(ctx, "__import", l.copy.Mounts, bytes.NewReader(encoded), io.Discard)
}

func (d *delivery) importMoves() error {
	if err := d.runImport(d.ctx, d.imports); err != nil {
		if d.tasks.gitMovedSince(time.Now().Add(-mostDelay)) && d.paused == "" && !d.held.git {
			return errAgain // the task's own move is still to be sent
		}
		d.pause("your changes to git's state stay out of the task for now: " + text.Line(err.Error()))
		return errPaused
	}
	for _, request := range d.imports {
		d.agreed.agreeOnMoves(request.Path, request.Moves)
	}
	return nil
}

// isOnlyRenamed reports whether a file has only been renamed between two looks.
func isOnlyRenamed(before, after *nofollow.Node) bool {
	return before != nil && after != nil && before.Inode == after.Inode && before.Mtime == after.Mtime && before.Size == after.Size
}

// remove takes a path out of the task's copy. What the task has written at the last moment stays.
func (d *delivery) remove(a arrival) error {
	name, aside := string(a.Path), a.temp+"-old"
	if a.tasks.Is(nofollow.Dir) {
		_ = d.tree.RemoveFolder(name) // if it holds something of the task's, it is the task's own now
		d.agreeOnFile(name, nil, nil, nil, nil)
		return nil
	}
	return d.lineage.Replace(d.ctx, name, "", func() error {
		if d.tree.Move(name, d.incoming, aside) != nil {
			return errAgain
		}
		if moved, _ := d.incoming.Look(aside); !isOnlyRenamed(a.tasks, moved) {
			return errors.Join(errAgain, d.incoming.Move(aside, d.tree, name))
		}
		delete(d.agreed.First, name)
		d.agreeOnFile(name, nil, nil, nil, nil)
		return d.dotenvs.forget(name)
	})
}

// place puts a file or a folder into the task's copy, in one step.
func (d *delivery) place(a arrival) (err error) {
	name := string(a.Path)
	if a.New.Is(nofollow.Dir) {
		_ = d.tree.Mkdir(name) // it may be there
		if now, _ := d.tree.Look(name); !now.Is(nofollow.Dir) || d.tree.Chmod(name, a.New.Perm) != nil {
			return errAgain
		}
		d.agreeOnFile(name, a.New, nil, nil, nil)
		return nil
	}
	placed := false
	uncover, err := d.coverArrival(a)
	defer func() {
		if !placed {
			err = errors.Join(err, uncover())
		}
	}()
	made, lookErr := d.incoming.Look(a.temp)
	if err := errors.Join(err, lookErr); err != nil {
		return err
	}
	return d.lineage.Replace(d.ctx, name, d.incoming.Path(a.temp), func() error {
		if !a.tasks.IsBlob() {
			if d.incoming.Move(a.temp, d.tree, name) != nil {
				return errAgain
			}
		} else if err := d.incoming.Exchange(a.temp, d.tree, name); errors.Is(err, errors.ErrUnsupported) {
			return fmt.Errorf("the state folder's file system cannot swap files: %w; use --staged", err)
		} else if err != nil {
			return errAgain
		} else if replaced, _ := d.incoming.Look(a.temp); !isOnlyRenamed(a.tasks, replaced) {
			return errors.Join(errAgain, d.incoming.Exchange(a.temp, d.tree, name))
		}
		now, _ := d.tree.Look(name)
		if placed = true; !isOnlyRenamed(made, now) {
			now = nil // the task has changed it already
		}
		delete(d.agreed.First, name)
		d.agreeOnFile(name, a.New, now, a.original, a.content)
		return nil
	})
}
