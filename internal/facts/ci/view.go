package ci

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/script"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

const maxLinks = 8

// A view reads a tree and records each path that it read. A result can then be reused
// for any tree in which those paths are the same. It keeps the first error.
type view struct {
	*Reader
	tree git.Tree
	readSet
	err error

	limit   int // if set, files past this many bytes in all read as missing
	spent   int
	charged map[cacheKey]bool
}

// A readSet is the paths and folders that a view has read.
type readSet struct {
	seen   map[string]git.Entry   // the ID is set only where the content matters
	listed map[string][]git.Entry // only names and modes matter
}

func (r *Reader) view(tree git.Tree) *view {
	return &view{Reader: r, tree: tree, readSet: readSet{map[string]git.Entry{}, map[string][]git.Entry{}}}
}

func (v *view) fail(err error) {
	if v.err == nil && !errors.Is(err, fs.ErrNotExist) {
		v.err = err
	}
}

// stat returns the entry at a path, or the zero entry.
func (v *view) stat(name string, content bool) git.Entry {
	entry, err := v.tree.Stat(name)
	v.fail(err)
	if content {
		v.seen[name] = entry
	} else if _, noted := v.seen[name]; !noted {
		v.seen[name] = git.Entry{Mode: entry.Mode}
	}
	return entry
}

func (v *view) list(dir string) []git.Entry {
	entries, err := v.tree.List(dir)
	v.fail(err)
	v.listed[dir] = entries
	return entries
}

// walk calls visit with the path of everything below dir that is not a folder.
func (v *view) walk(dir string, visit func(name string)) {
	for _, entry := range v.list(dir) {
		name := path.Join(dir, entry.Name)
		if v.spent += len(name); v.exhausted() {
			return
		} else if entry.Mode == git.ModeTree {
			v.walk(name, visit)
		} else {
			visit(name)
		}
	}
}

func (v *view) exhausted() bool { return v.limit > 0 && v.spent > v.limit }

// hasSame reports whether everything in a read set is the same in this tree.
func (v *view) hasSame(other readSet) bool {
	for dir, was := range other.listed {
		now, err := v.tree.List(dir)
		if v.fail(err); !slices.EqualFunc(was, now, func(a, b git.Entry) bool { return a.Name == b.Name && a.Mode == b.Mode }) {
			return false
		}
	}
	for name, was := range other.seen {
		now, err := v.tree.Stat(name)
		if v.fail(err); now.Mode != was.Mode || was.ID != "" && now.ID != was.ID {
			return false
		}
	}
	return true
}

// read returns a file's clean content, or why it cannot be understood.
func (v *view) read(name string, entry git.Entry) (content []byte, problem error) {
	if entry.Mode == git.ModeSymlink || entry.Mode == git.ModeSubmodule {
		return nil, errors.New("it is a symlink or a submodule")
	}
	content, err := v.tree.ReadFile(name, int64(v.limits.CISize))
	if errors.Is(err, git.ErrTooLarge) {
		return nil, &config.LimitError{What: "it is too large", Setting: "ci_size", Limit: v.limits.CISize}
	}
	v.fail(err)
	return text.Normalize(content), nil
}

func exists(entry git.Entry) bool { return entry.Mode != "" && entry.Mode != git.ModeTree }

// A cacheKey names one way of reading one object.
type cacheKey struct {
	path, mode, id string
	as             any
}

type cacheEntry struct {
	parsed any
	size   int
}

// cached reads a file once for each content. It returns the zero T if there is no such file.
func cached[T any](v *view, name string, as any, parse func(content []byte, problem error) T) (none T) {
	entry := v.stat(name, true)
	if !exists(entry) || v.exhausted() || v.err != nil {
		return none
	}
	key := cacheKey{name, entry.Mode, entry.ID, as}
	found, ok := v.parsed[key]
	if !ok {
		content, problem := v.read(name, entry)
		if v.err != nil {
			return none
		}
		found = cacheEntry{size: len(content) + 1<<10}
		limitLargeParses(len(content), func() { found.parsed = parse(content, problem) })
		if v.parsedBytes += found.size; v.parsedBytes > maxCachedBytes {
			clear(v.parsed)
			v.parsedBytes = found.size
		}
		v.parsed[key] = found
	}
	// The charge is the same with a warm cache, or the facts would depend on it.
	if v.limit > 0 && !v.charged[key] {
		v.charged[key], v.spent = true, v.spent+found.size
	}
	return found.parsed.(T)
}

// largeParse is held while a large file is parsed. That can take a hundred times
// the file's size, which readers and pushes at the same time must not multiply.
var largeParse sync.Mutex

func limitLargeParses(size int, parse func()) {
	if size > 256<<10 {
		largeParse.Lock()
		defer largeParse.Unlock()
	}
	parse()
}

func (v *view) program(name string, lang language) script.Program {
	return cached(v, name, lang, func(content []byte, problem error) script.Program {
		if problem != nil {
			return script.Program{"": {Sum: v.seen[name].ID}}
		}
		return parseProgram(name, lang, content, v.limits.CINodes)
	})
}

// resolve follows the symlinks in a path. It returns where the path leads and
// the entry there, and the symlinks and submodules on the way.
func (v *view) resolve(name string) (target string, entry git.Entry, through []string) {
	entry.Mode = git.ModeTree
	for rest := path.Clean(name); rest != "" && rest != "."; {
		var next string
		next, rest, _ = strings.Cut(rest, "/")
		parent := target
		if target = path.Join(parent, next); next == ".." || next == "" || entry.Mode != git.ModeTree {
			return "", git.Entry{}, through
		}
		switch entry = v.stat(target, false); {
		case entry.Mode == git.ModeSubmodule, entry.Mode == git.ModeSymlink && len(through) >= maxLinks:
			return "", git.Entry{}, append(through, target)
		case entry.Mode == git.ModeSymlink:
			v.stat(target, true)
			link, err := v.tree.ReadFile(target, script.MaxWord)
			if through = append(through, target); errors.Is(err, git.ErrTooLarge) || strings.HasPrefix(string(link), "/") {
				return "", git.Entry{}, through
			}
			v.fail(err)
			target, rest, entry.Mode = "", path.Join(parent, string(link), rest), git.ModeTree
		}
	}
	return target, entry, through
}
