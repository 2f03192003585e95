package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/testrepos"
)

var sandboxProblem = sync.OnceValue(func() error {
	box, err := sandbox.Start()
	if err != nil {
		return err
	}
	defer box.Close()
	return box.Build(sandbox.System("dev", "/home/dev"))
})

// scriptCondition gives scripts the condition [sandbox].
func scriptCondition(name string) (bool, error) {
	if name != "sandbox" {
		return false, errors.New("unknown condition " + name)
	}
	return sandboxProblem() == nil, nil
}

// A taskWorld is a home, a real remote and a checkout, for tests of run that a script cannot express.
type taskWorld struct {
	testing.TB
	root, home   string
	origin, work *testrepos.Repo
	env          []string
}

// newTaskWorld skips the test if there is no sandbox, or a program is missing.
func newTaskWorld(t testing.TB, programs ...string) *taskWorld {
	t.Helper()
	if err := sandboxProblem(); err != nil {
		t.Skipf("this machine offers no sandbox: %v", err)
	}
	for _, program := range programs {
		testrepos.Need(t, program)
	}
	root, err := os.MkdirTemp("", "task") // short, for the sake of sockets in it
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sandbox.RemoveAll(root) })
	w := &taskWorld{TB: t, root: root, home: filepath.Join(root, "home")}
	w.origin, w.work = testrepos.NewProject(t, root)
	w.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.home, "ESCROW_HOME=" + root + "/escrow", "GIT_CONFIG_NOSYSTEM=1", "LANG=C.UTF-8"}
	w.write(testrepos.Files{"home/.gitconfig": "[user]\nname = Dev\nemail = dev@example.com\n"})
	return w
}

// write makes files below the world's root.
func (w *taskWorld) write(files testrepos.Files) {
	w.Helper()
	root := *w.work
	root.Dir = w.root
	root.Write(files)
}

func (w *taskWorld) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = w.work.Dir, w.env
	return cmd
}

// exits runs a program that must end with the status, and returns what it printed.
func (w *taskWorld) exits(status int, args ...string) string {
	w.Helper()
	cmd := w.command(args...)
	said, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) || cmd.ProcessState.ExitCode() != status {
		w.Fatalf("%q: %v, want status %d:\n%s", args, err, status, said)
	}
	return string(said)
}

func taskArgs(script string, flags ...string) []string {
	return slices.Concat([]string{"git-escrow", "run"}, flags, []string{"--", "sh", "-ec", script})
}

// task runs a shell script as the agent.
func (w *taskWorld) task(status int, script string, flags ...string) string {
	w.Helper()
	return w.exits(status, taskArgs(script, flags...)...)
}

func (w *taskWorld) wantAll(said string, wanted ...string) {
	w.Helper()
	for _, want := range wanted {
		if !strings.Contains(said, want) {
			w.Errorf("%q is missing from:\n%s", want, said)
		}
	}
}

// await waits for something that is bound to happen.
func (w *taskWorld) await(what func() string, happened func() bool) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting for %s", what())
		}
	}
}
