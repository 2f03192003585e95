package overlay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/allowed"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/policies/data"
)

// An agent notes in a file of the checkout what it may always do. That is harmless in a
// sandbox and not outside, so the entries are put into each task's copy at its start and
// taken out at its end. Whatever else has changed in the file is then judged as usual.

// maxAllowedFile is the size past which such a file is an ordinary one.
const maxAllowedFile = 1 << 20

var allowedLists = sync.OnceValue(func() map[string]allowed.List {
	lists := map[string]allowed.List{}
	for _, row := range data.Table("always_allowed") {
		lists[row[0]] = allowed.List(row[1])
	}
	return lists
})

// holdsAllowed reports whether a path is such a file. One that git tracks is the project's, and is not.
func (w *Workspace) holdsAllowed(ctx context.Context, name string) bool {
	if allowedLists()[name] == "" {
		return false
	}
	repo := w.copy.RepoOf(name)
	state, err := w.agreedState(ctx, repo)
	return err == nil && state[git.KeyIndex+nofollow.Relative(name, repo.Path)] == ""
}

// isOnlyForAllowed reports whether a path of the task's is such a file, or a new folder with nothing else in it.
func (w *Workspace) isOnlyForAllowed(ctx context.Context, tree *nofollow.Folder, name string) bool {
	for file := range allowedLists() {
		if name == path.Dir(file) && w.copy.Tree.Find(name) == nil {
			names, err := tree.List(name)
			return err == nil && (len(names) == 0 || slices.Equal(names, []string{path.Base(file)}))
		}
	}
	return w.holdsAllowed(ctx, name)
}

// An allowedFile is such a file as the task has it, and as the user had it.
type allowedFile struct {
	*Workspace
	tree        *nofollow.Folder
	name        string
	list        allowed.List
	node        *nofollow.Node // nil if the task has none
	now, base   []byte
	has, listed []string // the entries in each
}

// eachAllowed visits the files that can be read. The others are left to the policy, as any file is.
func (w *Workspace) eachAllowed(visit func(*allowedFile) error) (err error) {
	tree, err := openBelow(filepath.Dir(w.copy.Files()), filepath.Base(w.copy.Files()))
	if err != nil {
		return err
	}
	defer tree.Close()
	for name, list := range allowedLists() {
		if f := (&allowedFile{Workspace: w, tree: tree, name: name, list: list}); f.read() {
			err = errors.Join(err, visit(f))
		}
	}
	return err
}

func (f *allowedFile) read() bool {
	dir, err := f.tree.Look(path.Dir(f.name))
	if dir != nil {
		f.node, err = f.tree.Look(f.name)
	}
	if f.node.Is(nofollow.File) && f.node.Size <= maxAllowedFile {
		f.now, err = f.tree.Read(f.name, f.node.Size)
	} else if f.node != nil || dir != nil && !dir.Is(nofollow.Dir) {
		return false
	}
	if was := f.copy.Tree.Find(f.name).Node(); was != nil && !f.findBase(was) {
		return false
	}
	var nowErr, baseErr error
	f.has, nowErr = f.list.Read(f.now)
	f.listed, baseErr = f.list.Read(f.base)
	return errors.Join(err, nowErr, baseErr) == nil
}

// findBase looks for the user's version, and saves it since the agent is about to write over it.
func (f *allowedFile) findBase(was *nofollow.Node) bool {
	if !was.Is(nofollow.File) || f.node == nil {
		return false
	}
	if f.base = f.copy.Saved(was.Sum); nofollow.SumOf(f.base) == was.Sum {
		return true
	}
	if f.base = f.now; nofollow.SumOf(f.base) != was.Sum {
		if host, err := nofollow.Open(f.checkout.Root); err == nil {
			defer host.Close()
			f.base, _ = host.Read(f.name, min(was.Size, maxAllowedFile))
		}
	}
	return nofollow.SumOf(f.base) == was.Sum && f.copy.Save(f.base) == nil
}

// replace gives the task's file another content. Nothing runs in the task.
func (f *allowedFile) replace(content []byte, perm uint32) error {
	if dir, _ := f.tree.Look(path.Dir(f.name)); dir == nil {
		if err := errors.Join(f.tree.Mkdir(path.Dir(f.name)), f.tree.Chmod(path.Dir(f.name), 0o755)); err != nil {
			return err
		}
	}
	if f.node != nil {
		if err := os.Remove(f.tree.Path(f.name)); err != nil {
			return err
		}
	}
	return f.tree.Create(f.name, &nofollow.Node{Perm: perm, Size: int64(len(content))}, bytes.NewReader(content))
}

func (w *Workspace) allowedStore() allowed.Store { return allowed.StoreOf(w.door.home(), w.state.Pool) }

// lendAllowed puts the entries of earlier tasks into this one's files, and has its git ignore those.
func (w *Workspace) lendAllowed(ctx context.Context, spec *sandbox.Spec) {
	kept, err := w.allowedStore().Read()
	w.lent = map[string][]string{}
	err = errors.Join(err, w.eachAllowed(func(f *allowedFile) error {
		if len(kept[f.name]) == 0 || !w.holdsAllowed(ctx, f.name) {
			return nil
		}
		content, err := f.list.Write(f.now, append(f.has, allowed.Without(kept[f.name], f.has)...))
		if perm := uint32(0o644); err == nil && len(content) > maxAllowedFile/2 {
			err = fmt.Errorf("%q holds too many", w.allowedStore())
		} else if err == nil {
			if f.node != nil {
				perm = f.node.Perm
			}
			err = f.replace(content, perm)
		}
		if err == nil {
			w.lent[f.name] = kept[f.name]
		}
		return err
	}))
	if err != nil {
		w.Say("the task goes without what the agent was always allowed before: %s", text.Line(err.Error()))
	}
	if len(w.lent) > 0 {
		w.ignoreLent(spec)
	}
}

// ignoreLent adds the files to the task's copy of the user's own ignore rules, as the agent does outside.
func (w *Workspace) ignoreLent(spec *sandbox.Spec) {
	inside := excludesFile(w.Settings, w.checkout.Root)
	rules, _ := os.ReadFile(inside)
	if setting(w.Settings, "core.excludesfile") == "" {
		inside = filepath.Join(w.Home, ".config", "git", "ignore")
	} else if sandbox.Within(inside, w.checkout.Root) || sandbox.Within(inside, "/dev") {
		return
	}
	for name := range w.lent {
		rules = fmt.Appendf(rules, "\n/%s\n", name)
	}
	spec.Mounts = slices.DeleteFunc(slices.Clone(spec.Mounts), func(m sandbox.Mount) bool { return m.Target == inside })
	spec.Files = append(slices.Clone(spec.Files), sandbox.File{Path: inside, Content: rules})
}

// keepAllowed takes the task's entries out of its files, once it has ended and its labels are on
// record. If they cannot be kept they stay there, and wait for a person.
func (w *Workspace) keepAllowed(ctx context.Context) {
	err := w.eachAllowed(func(f *allowedFile) error {
		own, lent := allowed.Without(f.has, f.listed), w.lent[f.name]
		if len(own)+len(lent) == 0 || !w.holdsAllowed(ctx, f.name) {
			return nil
		}
		added, err := f.fitToKeep(ctx, allowed.Without(own, lent))
		if err == nil {
			err = w.allowedStore().Change(ctx, f.name, added, allowed.Without(lent, f.has))
		}
		if err != nil {
			return err
		}
		if len(added) > 0 {
			w.note(`kept %s to "always allow" for later tasks, and out of your %s`, text.Count(len(added), "rule"), f.name)
		}
		return f.takeOut(own)
	})
	if w.lent = nil; err != nil {
		w.note(`cannot keep the agent's rules to "always allow": %v`, err)
	}
}

// fitToKeep leaves out the entries that could hand a secret to a later task, which would have no label.
func (f *allowedFile) fitToKeep(ctx context.Context, entries []string) ([]string, error) {
	task, err := f.door.boundary.Ledger().Task(ctx, f.task.ID)
	if err != nil {
		return nil, err
	}
	fit, why := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return secrets.Redact(entry) != entry }), "that may hold a secret"
	if slices.Contains(task.Labels, facts.LabelSecret) {
		fit, why = nil, "from a task that has read a secret"
	}
	if len(fit) < len(entries) {
		f.note(`dropped %s to "always allow" %s`, text.Count(len(entries)-len(fit), "rule"), why)
	}
	return fit, nil
}

// takeOut removes entries from the task's file. If they were all that it had changed, the copy is the user's again.
func (f *allowedFile) takeOut(own []string) error {
	content, err := f.list.Write(f.now, allowed.Without(f.has, own))
	switch was := f.copy.Tree.Find(f.name).Node(); {
	case err != nil:
		return err
	case !allowed.Same(content, f.base):
		return f.replace(content, f.node.Perm)
	case was != nil:
		if err := f.replace(f.base, was.Perm); err != nil {
			return err
		}
		copied, err := f.tree.Look(f.name)
		f.copy.Agree(f.name, was, copied, was)
		return errors.Join(err, f.copy.Checkpoint())
	case f.node != nil:
		err = os.Remove(f.tree.Path(f.name))
	}
	if f.copy.Tree.Find(path.Dir(f.name)) == nil {
		_ = f.tree.RemoveFolder(path.Dir(f.name)) // it stays if the task has something else in it
	}
	return err
}
