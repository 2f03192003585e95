package lineage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const (
	mostMarks   = 20_000 // of files, and of objects
	largestBlob = 16 << 20
	mostHashed  = 256 << 20 // in one update
)

// An update brings a repository's labels up to date.
type update struct {
	repository
	state          *labels
	files, objects map[string]Mark
	approved       []*facts.Input // pushes that people have approved
	hashed         int64
}

func newUpdate(r repository, state *labels) *update {
	return &update{repository: r, state: state, files: byName(state.Files), objects: byName(state.Objects)}
}

// takeInTasks marks what the followed tasks have left, and lets go of those that can do no more.
func (u *update) takeInTasks(ctx context.Context) error {
	for id, f := range u.state.Tasks {
		// The task is read before its actions, so one that has ended has them all.
		task, err := u.ledger.Task(ctx, id)
		if err != nil {
			return err
		}
		running := task.EndedAt.IsZero() && !errors.Is(syscall.Kill(f.Process, 0), syscall.ESRCH)
		records, err := u.ledger.Records(ctx, ledger.Filter{Task: id})
		if err != nil {
			return err
		}
		if now := time.Now(); !f.Since.IsZero() {
			during := period{f.Since, task.EndedAt}
			err := u.markKept(ctx, id, f.Kept, during)
			if err == nil && task.InPlace {
				err = u.markFiles(ctx, task, during)
			}
			if err != nil {
				return err
			}
			if f.Since = now; !running {
				f.Since = time.Time{}
			}
		}
		for _, r := range records {
			if err := u.takeInAction(ctx, task, f, r); err != nil {
				return err
			}
		}
		if !running && !slices.ContainsFunc(records, (*ledger.Record).IsOpen) {
			delete(u.state.Tasks, id)
		}
	}
	return nil
}

func (u *update) takeInAction(ctx context.Context, task *ledger.Task, f *followed, r *ledger.Record) error {
	isPush := r.Kind == facts.KindPush && !r.AdmittedAt.IsZero()
	switch {
	case isPush && len(r.Approvers) == 0:
		if !slices.Contains(u.state.Unseen, r.Content) {
			u.state.Unseen = append(u.state.Unseen, r.Content)
		}
	case isPush:
		in, err := u.input(ctx, r)
		u.approved = append(u.approved, in)
		return err
	case landedUnseen(r) && r.Repo == task.Checkout && !slices.Contains(f.Done, r.ID):
		in, err := u.input(ctx, r)
		if err != nil {
			return err
		}
		// The facts name the files even if the user has touched them since. They leave out ignored ones.
		for _, c := range in.Changes {
			if name := filepath.Join(string(task.Checkout), string(c.Path)); c.NewBlob != "" && c.Commit == "" {
				u.files[name] = Mark{Name: text.Raw(name), Task: task.ID, At: r.AdmittedAt, Blobs: []string{c.NewBlob}}
			}
		}
		if !r.IsOpen() {
			f.Done = append(f.Done, r.ID)
		}
		if !task.InPlace || r.AdmittedAt.After(task.EndedAt) && !task.EndedAt.IsZero() { // one look serves for all of a live run
			err = u.markFiles(ctx, task, landing(r))
		}
		return errors.Join(err, u.markObjects(ctx, task, landing(r)))
	}
	return nil
}

func (u *update) input(ctx context.Context, r *ledger.Record) (*facts.Input, error) {
	in := &facts.Input{}
	encoded, err := u.ledger.Blob(ctx, r.Input)
	if err != nil {
		return nil, err
	}
	return in, json.Unmarshal(encoded, in)
}

// markFiles marks the files that changed while a task's writes reached the
// checkout. Of git's own, it marks the objects of LFS and of nested repositories.
func (u *update) markFiles(ctx context.Context, task *ledger.Task, during period) error {
	root, own := string(task.Checkout), filepath.Join(u.CommonDir, "objects")
	moved := "" // a folder that was put in place whole, which leaves its files' times as they were
	visit := func(name string, entry fs.DirEntry, err error) error {
		written, inMoved := during, moved != "" && strings.HasPrefix(name, moved)
		if inMoved {
			written.From = task.StartedAt
		}
		var stat unix.Stat_t
		inGit := strings.Contains(strings.TrimPrefix(name, root)+"/", "/.git/") || strings.HasPrefix(name, u.CommonDir+"/")
		switch {
		case errors.Is(err, fs.ErrPermission):
			return u.markFolder(name, task.ID, during)
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case name == own:
			return fs.SkipDir
		case entry.IsDir():
			if !inMoved && unix.Lstat(name, &stat) == nil && during.contains(changed(&stat)) && stat.Mtim != stat.Ctim && name != root {
				moved = name + "/"
			}
		case inGit && (!strings.Contains(name, "/objects/") || strings.HasSuffix(name, ".idx")):
		case unix.Lstat(name, &stat) == nil && written.contains(changed(&stat)) && !isPlainLink(name, entry):
			mark := Mark{Name: text.Raw(name), Task: task.ID, At: during.From, Blobs: u.blobsOf(name)}
			if earlier := u.files[name]; earlier.At.Equal(mark.At) {
				mark.Blobs = slices.Compact(append(earlier.Blobs, mark.Blobs...))
			}
			u.files[name] = mark
		}
		return ctx.Err()
	}
	err := filepath.WalkDir(root, visit)
	if err == nil && !strings.HasPrefix(u.CommonDir, root+"/") {
		err = filepath.WalkDir(u.CommonDir, visit)
	}
	u.files = u.withinLimit(u.files, task.ID, during)
	return err
}

// markFolder marks the repository if a task has made a folder that cannot be listed.
func (u *update) markFolder(name, task string, during period) error {
	var stat unix.Stat_t
	if unix.Lstat(name, &stat) == nil && during.contains(changed(&stat)) {
		u.markEverything(task, during)
	}
	return nil
}

func (u *update) markEverything(task string, during period) {
	u.state.Everything = []Mark{{Name: text.Raw(u.CommonDir), Task: task, At: during.From}}
}

// withinLimit returns marks, or if they are too many, marks the repository and returns none.
func (u *update) withinLimit(marks map[string]Mark, task string, during period) map[string]Mark {
	if len(marks) <= mostMarks {
		return marks
	}
	u.markEverything(task, during)
	return map[string]Mark{}
}

// isPlainLink reports whether a symlink only names a file that is there, as those of an installed package do.
func isPlainLink(name string, entry fs.DirEntry) bool {
	if entry.Type() != fs.ModeSymlink {
		return false
	}
	target, _ := os.Readlink(name)
	_, err := os.Stat(name)
	return err == nil && filepath.Clean(target) == strings.TrimSuffix(strings.TrimPrefix(target, "./"), "/")
}

// blobsOf returns the ids that git may give a file, or none if it is too large to be worth reading.
func (u *update) blobsOf(name string) []string {
	info, err := os.Lstat(name)
	if err != nil || info.Size() > largestBlob || u.hashed > mostHashed || strings.Contains(name, "/node_modules/") || strings.Contains(name, "/site-packages/") {
		return nil
	}
	if target, err := os.Readlink(name); err == nil {
		return []string{u.BlobID([]byte(target))}
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, largestBlob+1))
	if u.hashed += int64(len(content)); err != nil {
		return nil
	}
	return slices.Compact([]string{u.BlobID(content), u.BlobID(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))})
}

// markObjects marks the commits, trees, blobs and tags that came with a task's files.
func (u *update) markObjects(ctx context.Context, task *ledger.Task, during period) error {
	fresh, err := u.ObjectsBeyond(ctx, u.state.Before)
	if err != nil {
		return err
	}
	holders, err := u.Repo().ObjectFiles(slices.Collect(maps.Keys(fresh)))
	made := period{task.StartedAt, during.To}
	for id, files := range holders {
		if allAre(files, func(modified, changed time.Time) bool {
			return made.contains(modified) && period{From: during.From}.contains(changed)
		}) {
			u.objects[id] = Mark{Name: text.Raw(id), Task: task.ID, At: during.From}
		}
	}
	u.objects = u.withinLimit(u.objects, task.ID, during)
	return err
}

// allAre reports whether the times of every file that holds an object pass a test.
// An object that an older file holds too was there before.
func allAre(files []git.ObjectFile, recent func(modified, changed time.Time) bool) bool {
	return !slices.ContainsFunc(files, func(file git.ObjectFile) bool {
		var stat unix.Stat_t
		return unix.Lstat(file.Dated, &stat) == nil && !recent(time.Unix(stat.Mtim.Unix()), changed(&stat))
	})
}
