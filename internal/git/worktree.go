package git

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Unclean lists the files that differ from the index, or that git neither
// tracks nor ignores. Excludes is the user's own file of ignore rules.
func (c *Checkout) Unclean(ctx context.Context, excludes string) ([]string, error) {
	list, err := c.unfiltered(ctx, "-c", "core.excludesFile="+excludes, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	out, err := list.output(ctx)
	return nulFields(out), err
}

// IgnoreRules is a copy of the rules of one repository.
type IgnoreRules struct {
	Outer  []byte            // the user's own rules, then info/exclude
	Inside map[string][]byte // each .gitignore, by the folder that it is in
}

// Ignored returns which of the files the rules ignore. It writes the rules
// into scratch, an empty folder, and uses r only because git needs a repository.
func (r *Repo) Ignored(ctx context.Context, rules IgnoreRules, scratch string, files []string) (map[string]bool, error) {
	outer, tree := filepath.Join(scratch, "outer"), filepath.Join(scratch, "tree")
	err := errors.Join(os.WriteFile(outer, rules.Outer, 0o600), os.Mkdir(tree, 0o700))
	for dir, content := range rules.Inside {
		dir = filepath.Join(tree, dir)
		err = errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, ".gitignore"), content, 0o600))
	}
	if err != nil {
		return nil, err
	}
	check := r.git("--work-tree="+tree, "-c", "core.excludesFile="+outer, "check-ignore", "--no-index", "-z", "--stdin")
	// This command refuses literal paths, and "./" keeps a name from being magic.
	check.env = append(check.env, "GIT_LITERAL_PATHSPECS=0", "GIT_FLUSH=0")
	check.dir, check.stdin = tree, strings.NewReader("./"+strings.Join(files, "\x00./")+"\x00")
	out, err := check.output(ctx)
	if err != nil && !exited(err, 1) {
		return nil, err
	}
	ignored := map[string]bool{}
	for _, file := range nulFields(out) {
		ignored[strings.TrimPrefix(file, "./")] = true
	}
	return ignored, nil
}

// MergeText merges two edits of one text. It reports whether they merge cleanly.
// If they do not, the result has conflict markers, or is nil for what is no text.
func MergeText(ctx context.Context, base, ours, theirs []byte) (merged []byte, clean bool, err error) {
	dir, err := os.MkdirTemp("", "git-escrow-merge-")
	if err != nil {
		return nil, false, err
	}
	defer os.RemoveAll(dir)
	for name, content := range map[string][]byte{"base": base, "ours": ours, "theirs": theirs} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, false, err
		}
	}
	merge := call{args: []string{"merge-file", "--stdout", "--quiet", "-L", "yours", "-L", "start", "-L", "task", "ours", "base", "theirs"}, dir: dir}
	merge.env = append(ownEnv(), "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir))
	merged, err = merge.output(ctx)
	var failed *Error
	if errors.As(err, &failed) && failed.Status > 127 {
		return nil, false, nil
	} else if failed != nil && failed.Status > 0 {
		return merged, false, nil // the status counts the conflicts
	}
	return merged, err == nil, err
}

// Filters returns the filter, such as that of LFS, through which the user's git
// would pass each of the files on its way into the repository. Most have none.
func (c *Checkout) Filters(ctx context.Context, files []string) (map[string]string, error) {
	check := c.git("check-attr", "-z", "--stdin", "filter")
	check.stdin = strings.NewReader(strings.Join(files, "\x00"))
	out, err := check.output(ctx)
	filters := map[string]string{}
	for f := strings.Split(string(out), "\x00"); len(f) >= 3; f = f[3:] {
		if f[2] != "unspecified" && f[2] != "unset" {
			filters[f[0]] = f[2]
		}
	}
	return filters, err
}

// StoreAs writes content into r as the user's "git add" would store it at
// path, with their line-end settings and filters, and returns the blob's id.
func (c *Checkout) StoreAs(ctx context.Context, r *Repo, path string, content io.Reader) (string, error) {
	store := c.git("hash-object", "-w", "--stdin", "--path="+path)
	store.env, store.stdin = append(store.env, "GIT_OBJECT_DIRECTORY="+r.ObjectDir()), content
	return store.line(ctx)
}

// StoredID is StoreAs that writes nothing.
func (c *Checkout) StoredID(ctx context.Context, path string, content io.Reader) (string, error) {
	hash := c.git("hash-object", "--stdin", "--path="+path)
	hash.stdin = content
	return hash.line(ctx)
}

// Identity returns the user's name, address and the time, as a commit has them.
func (c *Checkout) Identity(ctx context.Context) (string, error) {
	return c.git("var", "GIT_COMMITTER_IDENT").line(ctx)
}
