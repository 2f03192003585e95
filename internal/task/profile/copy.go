package profile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/task/sandbox"
)

// A folderCopy is one of an agent's folders as a task has it.
type folderCopy struct {
	Folder // with the project's names filled in
	task   Task
	state  state
	inside string   // its path in the sandbox
	root   *os.Root // the task writes here, so nothing in it is trusted
	kept   string   // holds the private folders
	spec   sandbox.Spec

	settings map[string]file   // as they were on the host
	memory   map[string]file   // as it was shown
	swaps    map[string][]swap // by file
	mixed    mixedView
	logs     *logs

	labelledBy string // of the memory that was shown
}

func newFolderCopy(p *Profile, name string, task Task, kept string) (*folderCopy, error) {
	c := &folderCopy{
		Folder: p.Folders[name], task: task, inside: filepath.Join(task.Home, name), kept: kept,
		settings: map[string]file{}, swaps: map[string][]swap{},
	}
	moved := c.MovedTo != ""
	elsewhere, _ := filepath.Abs(os.Expand(c.MovedTo, func(variable string) string {
		moved = moved && os.Getenv(variable) != ""
		return os.Getenv(variable)
	}))
	// Unless the folder is moved, the mixed file lies beside it.
	beside := task.Home
	if c.state = (state{Agent: p.Name, Folder: c.inside, Project: task.Folder}); moved {
		c.state.Folder, beside = elsewhere, elsewhere
	}
	if c.Mixed != "" {
		c.state.Mixed = filepath.Join(beside, c.Mixed)
	}
	folder, err := os.MkdirTemp(task.Scratch, "")
	if err == nil {
		err = c.nameProject()
	}
	if err == nil {
		c.root, err = os.OpenRoot(folder)
	}
	return c, err
}

// fill makes the copy. Held are the changes to memory that wait for approval, or nil.
func (c *folderCopy) fill(keys *keys, held *Changes) (err error) {
	c.mount(sandbox.Bind, "", c.root.Name())
	if c.spec.Mounts[0].Copy = true; c.task.Workspace != "" {
		if err := c.copyConversations(); err != nil {
			return err
		}
	}
	c.memory = withEdits(masks(c.hostMemory()), held)
	if held != nil {
		c.labelledBy = held.LabelledBy
	}
	shown := maps.Clone(c.memory)
	for _, name := range c.settingNames(os.DirFS(c.state.Folder), true) {
		// What cannot be read is not shown, and so cannot be changed either.
		if f, err := c.state.setting(name); err == nil && f.Mode != 0 {
			if shown[name], err = c.withStandIns(keys, name, f); err != nil {
				return err
			}
			c.settings[name] = f
		}
	}
	if told := c.told(); told != "" {
		shown[told] = file{Content: slices.Concat(shown[told].Content, c.task.notice()), Mode: cmp.Or(shown[told].Mode, 0o600)}
	}
	for _, name := range c.Copied {
		shown[name], _ = readFile(os.OpenFile, c.state.path(name)) // the agent makes it anew
	}
	for _, name := range c.Logins {
		if shown[name], err = c.login(keys, name); err != nil {
			return err
		}
		// The user may have moved the agent's folder into the checkout.
		if real, err := filepath.EvalSymlinks(c.state.path(name)); err == nil && sandbox.Within(real, c.task.Root) {
			c.spec.Files = append(c.spec.Files, sandbox.File{Path: real, Content: shown[name].Content})
		}
	}
	for _, logins := range c.ServerLogins {
		logins.File = c.state.path(logins.File)
		keys.servers.Access.Logins = append(keys.servers.Access.Logins, logins)
		if real, err := filepath.EvalSymlinks(logins.File); err == nil && sandbox.Within(real, c.task.Root) && !slices.Contains(c.Logins, filepath.Base(logins.File)) {
			c.spec.Files = append(c.spec.Files, sandbox.File{Path: real})
		}
	}
	if c.Mixed != "" {
		if shown[c.Mixed], err = c.showMixed(keys); err != nil {
			return err
		}
	}
	for name, f := range shown {
		if f.Mode != 0 {
			err = errors.Join(err, c.root.MkdirAll(path.Dir(name), 0o700), c.root.WriteFile(name, f.Content, f.Mode))
		}
	}
	c.logs = newLogs(c)
	return errors.Join(err, c.logs.show(), c.share())
}

// login returns a login file with stand-ins, and with no field that the profile does not name.
func (c *folderCopy) login(keys *keys, name string) (file, error) {
	if _, err := os.Stat(c.state.path(name)); errors.Is(err, fs.ErrNotExist) {
		return file{}, nil
	}
	real, err := standin.ReadFields(c.state.path(name))
	if err != nil {
		return file{}, nil // outside it is no login either
	}
	changes, err := keys.fromFile(c.Models, c.state, name, real.JSON())
	shown := standin.Fields{}
	for _, change := range changes {
		shown.Put(change.field, change.shown)
	}
	return file{Content: shown.JSON(), Mode: 0o600}, err
}

func (c *folderCopy) mount(kind sandbox.Kind, name, source string) {
	c.spec.Mounts = append(c.spec.Mounts, sandbox.Mount{Kind: kind, Target: filepath.Join(c.inside, name), Source: source, Optional: kind == sandbox.ReadOnly})
}

// share mounts what the task has in common with the host, and with the project's other tasks.
func (c *folderCopy) share() (err error) {
	bind := func(name, source string) {
		err = errors.Join(err, os.MkdirAll(source, 0o700))
		c.mount(sandbox.Bind, name, source)
	}
	for _, name := range c.Conversations {
		if c.task.Workspace == "" {
			bind(name, c.state.path(name))
		}
	}
	for _, name := range c.Memory { // it may lie among the conversations
		if c.task.Workspace == "" {
			bind(name, filepath.Join(c.root.Name(), name))
		} else {
			err = errors.Join(err, c.root.MkdirAll(name, 0o700))
		}
	}
	for _, name := range c.Private {
		bind(name, filepath.Join(c.kept, name))
	}
	for _, name := range c.Installed {
		c.mount(sandbox.ReadOnly, name, c.state.path(name))
	}
	return err
}

// filesUnder lists the files at and below these names in a state folder, or in its copy.
func (c *folderCopy) filesUnder(folder fs.FS, followLinks bool, tops []string) (names []string) {
	stat := fs.Lstat
	if followLinks {
		stat = fs.Stat
	}
	for _, name := range tops {
		info, err := stat(folder, name)
		switch {
		case errors.Is(err, fs.ErrNotExist), slices.Contains(c.Generated, name), path.Base(name) == ".git", strings.Count(name, "/") > 16:
		case err != nil || !info.IsDir():
			names = append(names, name)
		default:
			entries, _ := fs.ReadDir(folder, name)
			for _, entry := range entries {
				names = append(names, c.filesUnder(folder, followLinks, []string{path.Join(name, entry.Name())})...)
			}
		}
	}
	return names
}

// settingNames lists the settings, with what one of them may start, such as a status line.
func (c *folderCopy) settingNames(folder fs.FS, followLinks bool) []string {
	var tops []string
	entries, _ := fs.ReadDir(folder, ".")
	for _, entry := range entries {
		if matchesAny(c.Settings, entry.Name()) || len(c.Settings) > 0 && matchesAny([]string{"*.sh", "*.py", "*.js"}, entry.Name()) {
			tops = append(tops, entry.Name())
		}
	}
	return c.filesUnder(folder, followLinks, tops)
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { matches, _ := path.Match(glob, name); return matches })
}

// told names the file that gets the notice: the one that the agent reads.
func (c *folderCopy) told() string {
	if len(bytes.TrimSpace(c.memory[c.Override].Content)) > 0 {
		return c.Override
	}
	return c.Instructions
}

// readBack returns the settings and the memory in the copy, with the files that
// are gone. Secrets are masked in them. It keeps the state in the mixed file.
func (c *folderCopy) readBack() (now map[string]file, problems error) {
	now = masks(c.settings)
	maps.Copy(now, c.memory)
	names := slices.Concat(c.settingNames(c.root.FS(), false), c.memoryNames(c.root.FS(), false), slices.Collect(maps.Keys(now)), []string{c.Mixed})
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if name == "" {
			continue
		}
		f, err := readFile(c.root.OpenFile, name)
		if f.Content = withoutStandIns(f.Content, c.swaps[name]); err == nil && name == c.Mixed {
			f, err = c.keepMixed(f)
		}
		if name == c.told() {
			if f.Content = bytes.Replace(f.Content, c.task.notice(), nil, 1); len(f.Content) == 0 && c.memory[name].Mode == 0 {
				f = file{}
			}
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s is left as it was: %w", name, err))
		} else {
			now[name] = f
		}
	}
	return now, problems
}

// settingChanges returns what the task did to the settings.
func (c *folderCopy) settingChanges(now map[string]file) *Changes {
	settings := maps.Clone(now)
	maps.DeleteFunc(settings, func(name string, f file) bool {
		return c.isMemory(name) || gainsOnlyASchema(masked(c.settings[name]), f)
	})
	return c.changes(c.settings, settings)
}

// gainsOnlyASchema reports whether the one change to a JSON file is a new hint
// for editors, which opencode adds at each start until it is there.
func gainsOnlyASchema(old, now file) bool {
	const schema = "$schema"
	if old.Mode == 0 {
		old.Content = []byte("{}")
	}
	before, oldErr := standin.ParseFields("", old.Content)
	after, err := standin.ParseFields("", now.Content)
	if oldErr != nil || err != nil || before[schema] != nil || after[schema] == nil {
		return false
	}
	delete(after, schema)
	return reflect.DeepEqual(before, after)
}

// changes returns the edits that turn the host's files into these masked ones.
func (c *folderCopy) changes(host, now map[string]file) *Changes {
	changes := &Changes{Version: changesVersion, State: c.state}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if old := masked(host[name]); !now[name].equal(old) {
			changes.Edits = append(changes.Edits, edit{Name: name, Base: digest(host[name]), Old: old, New: now[name]})
		}
	}
	return changes
}
