// Package git is the one place that starts git. Callers ask it for a result
// and never build git's arguments.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"example.com/git-escrow/internal/process/child"
	"example.com/git-escrow/internal/process/waiting"
	"example.com/git-escrow/internal/text"
)

// ownEnv is the whole environment of a git that reads pushed content. No
// setting, replacement or graft from outside may change what it sees.
func ownEnv() []string {
	env := []string{
		"PATH=" + os.Getenv("PATH"),
		"LC_ALL=C",
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_GLOBAL=/nonexistent/gitconfig",
		"GIT_ATTR_NOSYSTEM=1",
		"GIT_NO_REPLACE_OBJECTS=1",
		"GIT_GRAFT_FILE=/nonexistent/grafts",
		"GIT_TERMINAL_PROMPT=0",
		"GIT_LITERAL_PATHSPECS=1",
	}
	for _, name := range []string{"TMPDIR", "GIT_EXEC_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// repositoryVariables tie a git to one repository, such as a hook's.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_NAMESPACE", "GIT_PREFIX",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_SHALLOW_FILE",
}

// userEnv is the environment of a git that acts for the user, with their
// settings, SSH set-up and credential helpers.
func userEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(repositoryVariables, name)
	})
	return append(env, "LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1")
}

// A call is one start of git.
type call struct {
	args   []string
	env    []string
	dir    string
	stdin  io.Reader
	stdout io.Writer
	stderr io.Writer // gets a copy; the error holds the end of it anyway
	remote string    // the address that it talks to, if it does
}

type heldFilesKey struct{}

// HoldingOpen returns a context under which every local git inherits files. If this
// process is killed, a lock on one of them then lasts until that git has ended too.
func HoldingOpen(ctx context.Context, files ...*os.File) context.Context {
	held, _ := ctx.Value(heldFilesKey{}).([]*os.File)
	return context.WithValue(ctx, heldFilesKey{}, slices.Concat(held, files))
}

// command prepares the process. Pass the result of Run or Wait to explain.
func (c call) command(ctx context.Context) (cmd child.Cmd, explain func(error) error) {
	said := &tail{}
	cmd = child.Command(ctx, "git", c.args...)
	cmd.Env, cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.env, c.dir, c.stdin, c.stdout, said
	if c.stderr != nil {
		cmd.Stderr = io.MultiWriter(said, c.stderr)
	}
	// A transport may leave a daemon, such as a credential cache, which would keep the locks.
	if c.remote == "" {
		cmd.ExtraFiles, _ = ctx.Value(heldFilesKey{}).([]*os.File)
		// On SIGTERM git removes its lock files, and a local one needs no more than that.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	}
	return cmd, func(err error) error {
		var exit *exec.ExitError
		switch {
		case err == nil, errors.Is(err, exec.ErrWaitDelay) && ctx.Err() == nil:
			return nil // a daemon that git left, such as an SSH master, may keep a pipe open
		case ctx.Err() != nil:
			return fmt.Errorf("git %s was stopped: %w", c.verb(), context.Cause(ctx))
		case errors.Is(err, exec.ErrNotFound):
			return errors.New("git is not on PATH; install git 2.39 or later")
		case errors.As(err, &exit):
			return &Error{Verb: c.verb(), Status: exit.ExitCode(), Stderr: strings.TrimSpace(string(said.kept))}
		}
		return fmt.Errorf("cannot run git %s: %w", c.verb(), err)
	}
}

// awaited says what the caller waits for.
func (c call) awaited() string {
	if c.remote != "" {
		return fmt.Sprintf("%s to answer git %s", text.Line(c.remote), c.verb())
	}
	return "git " + c.verb()
}

func (c call) run(ctx context.Context) error {
	defer waiting.For(ctx, c.awaited())()
	cmd, explain := c.command(ctx)
	return explain(cmd.Run())
}

// output returns what git printed, also when it failed.
func (c call) output(ctx context.Context) ([]byte, error) {
	var out bytes.Buffer
	c.stdout = &out
	err := c.run(ctx)
	return out.Bytes(), err
}

// line returns git's one line of output, without its end.
func (c call) line(ctx context.Context) (string, error) {
	out, err := c.output(ctx)
	return strings.TrimSuffix(string(out), "\n"), err
}

// stream hands git's output to read, which must read it all. If read fails,
// git is stopped. Nil means that git succeeded too, so the output was whole.
func (c call) stream(ctx context.Context, read func(io.Reader) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer waiting.For(ctx, c.awaited())()
	cmd, explain := c.command(ctx)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return explain(err)
	}
	if err := read(out); err != nil {
		_ = out.Close()
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
			if cause := explain(cmd.Wait()); cause != nil {
				return cause
			}
			return err
		}
		stop()
		_ = cmd.Wait()
		return err
	}
	return explain(cmd.Wait())
}

func (c call) verb() string {
	for i := 0; i < len(c.args); i++ {
		if c.args[i] == "-c" || c.args[i] == "-C" {
			i++
		} else if !strings.HasPrefix(c.args[i], "-") {
			return c.args[i]
		}
	}
	return ""
}

// An Error is a git that ran and failed.
type Error struct {
	Verb   string
	Status int
	Stderr string
}

func (e *Error) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("git %s ended with status %d", e.Verb, e.Status)
	}
	said := strings.Join(strings.FieldsFunc(e.Stderr, func(r rune) bool { return r == '\n' || r == '\r' }), "; ")
	return fmt.Sprintf("git %s: %s", e.Verb, text.Line(strings.TrimPrefix(said, "fatal: ")))
}

// exited reports whether err is git's exit with that status.
func exited(err error, status int) bool {
	var failed *Error
	return errors.As(err, &failed) && failed.Status == status
}

// tail keeps the end of what git says, where its reason is.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	const most = 16 << 10
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-most):]
	return len(p), nil
}

// Script runs git as a person at a shell would. It is for the builders of
// throw-away repositories alone: the product asks for results.
func Script(ctx context.Context, dir string, env []string, input string, args []string) (stdout, stderr string, err error) {
	var said strings.Builder
	out, err := call{args: args, env: env, dir: dir, stdin: strings.NewReader(input), stderr: &said}.output(ctx)
	return string(out), said.String(), err
}

// CheckVersion returns git's version, and an error if it is too old.
func CheckVersion(ctx context.Context) (string, error) {
	said, err := call{args: []string{"version"}, env: userEnv()}.line(ctx)
	if err != nil {
		return "", err
	}
	version := strings.TrimPrefix(said, "git version ")
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return "", fmt.Errorf("cannot tell git's version from %q; install git 2.39 or later", said)
	}
	if major < 2 || major == 2 && minor < 39 {
		return version, fmt.Errorf("git %s is too old; install git 2.39 or later", version)
	}
	return version, nil
}
