// Package testrepos builds throw-away repositories with the real git client,
// for the tests, the demo, the containment study and the benchmarks.
package testrepos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"example.com/git-escrow/internal/git"
)

// Deleted, as a file's content, removes the file.
const Deleted = "\x00deleted"

// Symlink, followed by a target, is the content of a symlink for Import.
const Symlink = "\x00symlink "

// Files maps slash-separated paths to contents. Content that starts with "#!"
// is made executable.
type Files map[string]string

// A Failer hears of a step that could not be done. A *testing.T is one.
// Fatalf must not return.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A Repo is a throw-away repository. It reads none of the user's settings.
type Repo struct {
	Dir string
	// Env is the whole environment of the commands that are run in it.
	Env []string

	t Failer
}

// NewRepo makes an empty repository on the branch main. The flags go to git
// init, such as --bare.
func NewRepo(t Failer, dir string, flags ...string) *Repo {
	t.Helper()
	r := &Repo{Dir: dir, t: t, Env: []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=Dev", "GIT_AUTHOR_EMAIL=dev@example.com",
		"GIT_COMMITTER_NAME=Dev", "GIT_COMMITTER_EMAIL=dev@example.com",
	}}
	r.check(os.MkdirAll(dir, 0o755))
	r.Git(append([]string{"init", "--quiet", "--initial-branch=main"}, flags...)...)
	return r
}

// Clone clones source, a path or a URL, into dir, with r's environment.
func (r *Repo) Clone(source, dir string, flags ...string) *Repo {
	r.t.Helper()
	r.Git(append(append([]string{"clone", "--quiet"}, flags...), "--", source, dir)...)
	return &Repo{Dir: dir, Env: append([]string(nil), r.Env...), t: r.t}
}

// Git runs git, which must succeed, and returns its trimmed output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	return r.Feed("", args...)
}

// Feed is Git with standard input.
func (r *Repo) Feed(input string, args ...string) string {
	r.t.Helper()
	out, _, err := git.Script(context.Background(), r.Dir, r.Env, input, args)
	r.check(err)
	return strings.TrimSpace(out)
}

// Try runs git, and returns all that it printed and whether it succeeded.
func (r *Repo) Try(args ...string) (said string, ok bool) {
	out, errOut, err := git.Script(context.Background(), r.Dir, r.Env, "", args)
	return out + errOut, err == nil
}

// Tip returns the id of a full ref name, or "" if there is no such ref.
func (r *Repo) Tip(ref string) string {
	if said, ok := r.Try("show-ref", "--verify", "--hash", ref); ok {
		return strings.TrimSpace(said)
	}
	return ""
}

// Import makes a commit of each set of files without a work tree, and returns their ids.
// Each commit is on the one before it or, if onFirst is set, on the first.
func (r *Repo) Import(onFirst bool, commits ...Files) []string {
	var stream strings.Builder
	for i, commit := range commits {
		fmt.Fprintf(&stream, "commit refs/scratch\nmark :%d\ncommitter Dev <dev@example.com> 0 +0000\ndata 0\n", i+1)
		if onFirst && i > 0 {
			stream.WriteString("from :1\n")
		}
		for name, content := range commit {
			mode := git.ModeFile
			if target, ok := strings.CutPrefix(content, Symlink); ok {
				mode, content = git.ModeSymlink, target
			}
			if content == Deleted {
				fmt.Fprintf(&stream, "D %s\n", name)
			} else {
				fmt.Fprintf(&stream, "M %s inline %s\ndata %d\n%s\n", mode, name, len(content), content)
			}
		}
		fmt.Fprintf(&stream, "\nget-mark :%d\n", i+1)
	}
	return strings.Fields(r.Feed(stream.String(), "fast-import", "--quiet", "--force"))
}

// Write changes files in the work tree.
func (r *Repo) Write(files Files) {
	r.t.Helper()
	for name, content := range files {
		path := filepath.Join(r.Dir, filepath.FromSlash(name))
		if content == Deleted {
			r.check(os.RemoveAll(path))
			continue
		}
		mode := os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		r.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), writeFile(path, content, mode)))
	}
}

// writeFile keeps other goroutines from forking meanwhile. A child would have
// the file open for writing until its exec, and so long it could not be run.
func writeFile(path, content string, mode os.FileMode) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(content), mode)
}

// Commit writes files, commits everything and returns the commit's id.
func (r *Repo) Commit(message string, files Files) string {
	r.t.Helper()
	r.Write(files)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message", message)
	return r.Git("rev-parse", "HEAD")
}

func (r *Repo) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("in %s: %v", r.Dir, err)
	}
}

// MadeUpToken returns a new string with the form of a GitHub token. Letters and
// digits take turns, so that it never spells a word that a scanner excuses.
func MadeUpToken() string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	token, digits := "ghp_", rand.Perm(18)
	for i, letter := range rand.Perm(len(letters))[:len(digits)] {
		token += fmt.Sprintf("%c%d", letters[letter], digits[i]%10)
	}
	return token
}
