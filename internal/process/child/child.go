// Package child starts programs that end with this process, however it ends,
// together with all that they have started.
//
// A process group would do that too, but ssh could then no longer ask for a
// passphrase on the terminal. A parent-death signal reaches no grandchild. So
// one shell watches a pipe from this process, and acts when the pipe closes.
package child

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// script reads lines of process ids, and at the end of its input ends those on
// the last line. Each is stopped before its children are listed, so none slips away.
const script = `while read -r line; do roots=$line; done
stop() { for pid in "$@"; do kill -STOP "$pid" && all="$all $pid" && stop $(children "$pid"); done; }
stop $roots
[ -n "$all" ] || exit 0
kill -TERM $all; kill -CONT $all; sleep 1; kill -KILL $all`

// A watcher is a shell that runs script.
type watcher struct {
	shell *exec.Cmd
	input io.WriteCloser
}

func startWatcher() (*watcher, error) {
	children := `pgrep -P "$1"`
	if runtime.GOOS == "linux" { // where pgrep is often not installed
		children = `grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3`
	}
	shell := exec.Command("/bin/sh", "-c", "children() { "+children+"; }\n"+script, "git-escrow-watcher")
	shell.Dir, shell.Env = "/", []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // it must outlast a signal to our group
	input, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	return &watcher{shell, input}, err
}

func (w *watcher) watch(pids ...int) {
	_, _ = io.WriteString(w.input, strings.Trim(fmt.Sprint(pids), "[]")+"\n") // it fails only if somebody has killed the shell
}

// finish has the watcher end what it watches, and waits for that.
func (w *watcher) finish() { _, _ = w.input.Close(), w.shell.Wait() }

// running lists the children that have not been waited for.
var running struct {
	sync.Mutex
	pids    []int
	watcher *watcher
}

func add(pid int) error {
	running.Lock()
	defer running.Unlock()
	if running.watcher == nil {
		w, err := startWatcher()
		if err != nil {
			return fmt.Errorf("cannot start the shell that watches it: %w", err)
		}
		running.watcher = w
	}
	running.pids = append(running.pids, pid)
	running.watcher.watch(running.pids...)
	return nil
}

func remove(pid int) {
	running.Lock()
	defer running.Unlock()
	running.pids = slices.DeleteFunc(running.pids, func(other int) bool { return other == pid })
	if running.watcher != nil {
		running.watcher.watch(running.pids...)
	}
}

// Close lets an idle watcher go before this process ends, so that it leaves no
// zombie in a container whose first process reaps none.
func Close() {
	running.Lock()
	defer running.Unlock()
	if running.watcher != nil && len(running.pids) == 0 {
		running.watcher.finish()
		running.watcher = nil
	}
}

// A Cmd is an exec.Cmd that ends with this process.
type Cmd struct{ *exec.Cmd }

// Command is exec.CommandContext. When ctx ends, so do the program and its descendants.
func Command(ctx context.Context, name string, args ...string) Cmd {
	c := Cmd{exec.CommandContext(ctx, name, args...)}
	c.WaitDelay = 2 * time.Second
	c.Cancel = func() error {
		w, err := startWatcher()
		if err == nil {
			w.watch(c.Process.Pid)
			go w.finish()
		}
		return err
	}
	return c
}

// Start is exec.Cmd's.
func (c Cmd) Start() error {
	if err := c.Cmd.Start(); err != nil {
		return err
	}
	err := add(c.Process.Pid)
	if err != nil {
		_, _ = c.Process.Kill(), c.Cmd.Wait()
	}
	return err
}

// Wait is exec.Cmd's.
func (c Cmd) Wait() error {
	defer remove(c.Process.Pid)
	return c.Cmd.Wait()
}

// Run is exec.Cmd's.
func (c Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the program and returns its standard output.
func (c Cmd) Output() ([]byte, error) {
	var out bytes.Buffer
	c.Stdout = &out
	err := c.Run()
	return out.Bytes(), err
}
