package git

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// HooksDir returns the folder in which git, with the user's settings, looks for
// the hooks of a repository when it runs them in the folder from.
func HooksDir(ctx context.Context, gitDir, from string) (string, error) {
	args := []string{"--git-dir=" + gitDir, "rev-parse", "--path-format=absolute", "--git-path", "hooks"}
	return call{args: args, env: userEnv(), dir: from}.line(ctx)
}

// A RefTable is a repository's refs as one reading found them.
type RefTable struct {
	Tips    map[string]string // by full name
	Aliases map[string]string // the target of each symbolic ref
	Head    string            // the ref that HEAD names, born or not
}

// RefTable reads the refs whose full names are given, the branches and HEAD.
func (r *Repo) RefTable(ctx context.Context, names ...string) (*RefTable, error) {
	args := []string{"for-each-ref", "--format=%(HEAD)%(objectname) %(refname) %(symref)", "--", "refs/heads/"}
	for _, name := range names {
		if !strings.HasPrefix(name, "refs/heads/") {
			args = append(args, name)
		}
	}
	out, err := r.git(args...).output(ctx)
	if err != nil {
		return nil, err
	}
	table := &RefTable{Tips: map[string]string{}, Aliases: map[string]string{}}
	for line := range strings.Lines(string(out)) {
		id, rest, _ := strings.Cut(strings.TrimSuffix(line[1:], "\n"), " ")
		name, target, _ := strings.Cut(rest, " ")
		table.Tips[name] = id
		if target != "" {
			table.Aliases[name] = target
		} else if line[0] == '*' {
			table.Head = name
		}
	}
	if table.Head == "" {
		table.Head, err = r.Head(ctx)
	}
	return table, err
}

// Quarantine returns the object folders, other than the repository's own, that
// a hook's variables name. They hold what is being pushed.
func (r *Repo) Quarantine(workDir, objectDirectory, alternates string) []string {
	own, _ := os.Stat(r.ObjectDir())
	var dirs []string
	for _, dir := range append([]string{objectDirectory}, splitAlternates(alternates)...) {
		if dir == "" {
			continue
		}
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(workDir, dir)
		}
		if info, err := os.Stat(dir); err != nil || !os.SameFile(info, own) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// splitAlternates reads a list of folders, each of which may be quoted as in C.
func splitAlternates(list string) []string {
	var dirs []string
	for list != "" {
		dir, rest, _ := strings.Cut(list, ":")
		if quoted, err := strconv.QuotedPrefix(list); err == nil && list[0] == '"' {
			dir, _ = strconv.Unquote(quoted)
			rest = strings.TrimPrefix(list[len(quoted):], ":")
		}
		dirs, list = append(dirs, dir), rest
	}
	return dirs
}

// Within returns the refs under a prefix that lead into tip's history, by full name.
func (r *Repo) Within(ctx context.Context, tip, prefix string) (map[string]string, error) {
	return r.pickRefs(ctx, "--merged="+tip, "--", prefix)
}

// Containing returns the refs under a prefix that have a commit in their
// history. For anything but a commit of the repository there are none.
func (r *Repo) Containing(ctx context.Context, commit, prefix string) ([]string, error) {
	out, err := r.git("for-each-ref", "--format=%(refname)", "--contains="+commit, "--", prefix).output(ctx)
	if gitSaid(err, "no such commit", "not a commit") {
		return nil, nil
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' }), err
}
