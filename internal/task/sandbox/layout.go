package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/policies/data"
)

// A layout is a Spec for a back end that cannot mount. Everything is at its own path
// on the host, and symlinks in the sandbox's own folders lead there.
type layout struct {
	access
	places []place // from the outermost inward
}

// An access is what a layout lets commands do. All its paths are real.
type access struct {
	Folder  string // is made for the sandbox, and ends with it
	Grants  []grant
	Sockets map[string]string // those that can be reached, by each path that names one
	Ports   []int
}

// A grant lets commands read a file or a tree, and perhaps write it.
type grant struct {
	Path   string
	Write  bool
	Except []string // paths in it that cannot be read; a grant to write has none
}

// A place is where a mount's content is found.
type place struct {
	Mount
	at    string
	grant int // in Grants
}

// isOwn reports whether files and links may be put in the place.
func (p place) isOwn() bool { return p.Kind == Memory || p.Kind == Bind && p.Copy }

// hostsOwn are files that [System] replaces where it can, and that no program does without.
var hostsOwn = data.Of("sandbox_paths", "unmounted")

// newLayout makes the folders, files and links. The caller removes Folder.
func newLayout(spec Spec) (*layout, error) {
	folder, err := newTempFolder()
	if err != nil {
		return nil, err
	}
	l := &layout{access: access{Folder: folder, Sockets: map[string]string{}, Ports: spec.Ports}}
	if err := l.fill(spec); err != nil {
		return nil, errors.Join(err, RemoveAll(folder))
	}
	return l, nil
}

func (l *layout) ownFolder() string { return l.Folder + "/escrow" }

// AsGiven returns the content of a [File] with [OwnFolder] in it again, where that was replaced.
func AsGiven(content []byte) []byte {
	return regexp.MustCompile(`/[\w/.-]*/escrow-\d+/escrow`).ReplaceAll(content, []byte(OwnFolder))
}

func (l *layout) fill(spec Spec) error {
	if err := os.Mkdir(l.ownFolder(), 0o700); err != nil {
		return err
	}
	l.Grants = []grant{{Path: l.ownFolder()}}
	l.places = []place{{Mount: Mount{Kind: Memory, Target: OwnFolder}, at: l.ownFolder()}}
	var mounts []Mount
	for _, path := range hostsOwn {
		mounts = append(mounts, Mount{Target: path, Optional: true})
	}
	for _, m := range spec.Mounts {
		if _, err := os.Stat(m.source()); err == nil || !m.Optional || m.Kind == Memory {
			mounts = append(slices.DeleteFunc(mounts, func(earlier Mount) bool { return earlier.Target == m.Target }), m)
		}
	}
	slices.SortStableFunc(mounts, func(a, b Mount) int { return cmp.Compare(len(a.Target), len(b.Target)) })
	var hidden []string
	for _, path := range spec.Hide {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			hidden = append(hidden, real)
		}
	}
	for _, m := range mounts {
		if err := l.add(m, hidden); err != nil && !m.Optional {
			return fmt.Errorf("cannot put %s in the sandbox: %w", m.Target, err)
		}
	}
	for _, file := range spec.Files {
		if err := l.put(file); err != nil {
			return fmt.Errorf("cannot put %s in the sandbox: %w", file.Path, err)
		}
	}
	for _, path := range spec.Sockets {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			l.Sockets[real] = real
		}
	}
	return os.Symlink(l.path("/tmp"), l.Folder+"/tmp") // a short name, for the sake of sockets in it
}

var errNeedsMounts = errors.New("without mounts, no part of a folder that the task can write can be kept from it")

func (l *layout) add(m Mount, hidden []string) (err error) {
	p := place{Mount: m, at: m.source(), grant: len(l.Grants)}
	if m.Kind == Memory && m.Source == "" {
		p.at = filepath.Join(l.Folder, strconv.Itoa(len(l.places)))
		if err := os.Mkdir(p.at, 0o700); err != nil {
			return err
		}
	}
	g := grant{Write: m.Kind == Bind || m.Kind == Memory}
	if g.Path, err = filepath.EvalSymlinks(p.at); err != nil {
		return err
	}
	for _, path := range hidden {
		if Within(path, g.Path) {
			g.Except = append(g.Except, path)
		}
	}
	if g.Write && g.Except != nil {
		return errNeedsMounts
	}
	if g.Write || m.Source != "" {
		p.at = g.Path
	}
	if err := l.link(p); err != nil {
		return err
	}
	if info, err := os.Stat(g.Path); err == nil && info.Mode().Type() == fs.ModeSocket && g.Except == nil {
		l.Sockets[m.Target], l.Sockets[g.Path] = g.Path, g.Path
	}
	l.places, l.Grants = append(l.places, p), append(l.Grants, g)
	return nil
}

// link makes the place that holds another lead to it, or at least not show what it covers.
func (l *layout) link(p place) error {
	switch holder, name, held := l.holder(p.Target); {
	case !held || filepath.Join(holder.at, name) == p.at:
		return nil
	case holder.isOwn():
		return holder.create(name, File{Link: p.at})
	default:
		return l.withhold(holder, name)
	}
}

// put makes a file. One that would cover a file of the host's makes that unreadable.
func (l *layout) put(file File) error {
	holder, name, held := l.holder(file.Path)
	switch {
	case !held, slices.Contains(hostsOwn, file.Path):
		return nil
	case holder.isOwn():
		file.Content = bytes.ReplaceAll(file.Content, []byte(OwnFolder), []byte(l.ownFolder()))
		if filepath.IsAbs(file.Link) {
			file.Link = l.path(file.Link)
		}
		return holder.create(name, file)
	}
	if has, err := os.ReadFile(filepath.Join(holder.at, name)); err != nil || file.Link != "" || bytes.Equal(has, file.Content) && holder.Kind != Bind {
		return nil
	}
	return l.withhold(holder, name)
}

func (l *layout) withhold(holder place, name string) error {
	if l.Grants[holder.grant].Write {
		return errNeedsMounts
	}
	if real, err := filepath.EvalSymlinks(filepath.Join(holder.at, name)); err == nil {
		for i, g := range l.Grants {
			if !g.Write && Within(real, g.Path) {
				l.Grants[i].Except = append(g.Except, real)
			}
		}
	}
	return nil
}

// create follows no symlink out of the place, where an earlier command may have planted one.
func (p place) create(name string, file File) error {
	root, err := os.OpenRoot(p.at)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	_ = root.Remove(name)
	if file.Link == "" {
		return root.WriteFile(name, file.Content, cmp.Or(file.Mode, 0o644))
	}
	if err := root.Symlink(file.Link, name); !errors.Is(err, fs.ErrExist) { // else a folder of the task's is there
		return err
	}
	return nil
}

// holder returns the innermost place that a path of the Spec is in, and its name there.
func (l *layout) holder(path string) (holder place, name string, held bool) {
	for _, p := range l.places {
		if Within(path, p.Target) && len(p.Target) >= len(holder.Target) {
			holder, held = p, true
		}
	}
	return holder, relative(path, holder.Target), held
}

// path returns where a path of the Spec is.
func (l *layout) path(path string) string {
	if !filepath.IsAbs(path) {
		return path
	}
	holder, name, held := l.holder(filepath.Clean(path))
	if !held || holder.at == holder.Target {
		return path
	}
	return filepath.Join(holder.at, name)
}

// command returns c with its folder, its program and the paths in its variables where they are.
func (l *layout) command(c Command) Command {
	c.Dir, c.Args, c.Env = l.path(c.Dir), append([]string{l.path(c.Args[0])}, c.Args[1:]...), slices.Clone(c.Env)
	for i, entry := range c.Env {
		name, value, _ := strings.Cut(entry, "=")
		list := strings.Split(value, ":")
		for j, path := range list {
			if list[j] = strings.ReplaceAll(path, OwnFolder, l.ownFolder()); list[j] == path {
				list[j] = l.path(path)
			}
		}
		c.Env[i] = name + "=" + strings.Join(list, ":")
	}
	set := func(name, value string) {
		c.Env = append(slices.DeleteFunc(c.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), name+"="+value)
	}
	set("PWD", c.Dir)
	set("TMPPREFIX", l.Folder+"/tmp/zsh")
	for _, name := range data.Of("sandbox_paths", "temp-variable") {
		set(name, l.Folder+"/tmp")
	}
	return c
}

// mayWrite reports whether a real path is in a grant to write.
func (a access) mayWrite(path string) bool {
	return slices.ContainsFunc(a.Grants, func(g grant) bool { return g.Write && Within(path, g.Path) })
}

// mayRead reports whether a real path is in any grant.
func (a access) mayRead(path string) bool {
	return slices.ContainsFunc(a.Grants, func(g grant) bool {
		return Within(path, g.Path) && !slices.ContainsFunc(g.Except, func(dir string) bool { return Within(path, dir) })
	})
}

func relative(path, dir string) string {
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(path, dir), "/"), ".")
}
