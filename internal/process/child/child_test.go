package child

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// family is a child and a grandchild that ignore SIGTERM, and keep their output open while they live.
const family = `trap '' TERM; (echo started; exec sleep 100) & wait`

func TestMain(m *testing.M) {
	if os.Getenv("CHILD_TEST_PARENT") == "" {
		os.Exit(m.Run())
	}
	cmd := Command(context.Background(), "sh", "-c", "read -r _; "+family)
	cmd.Stdout = os.Stdout
	in, _ := cmd.StdinPipe()
	if cmd.Start() == nil {
		_, _ = in.Close(), cmd.Wait()
	}
}

// wantEnded starts a family, calls end, and fails if any of it lives on.
func wantEnded(t *testing.T, cmd *exec.Cmd, start func() error, end func()) {
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	cmd.Stdout = write
	if err := start(); err != nil {
		t.Fatal(err)
	}
	_, _ = write.Close(), read.SetReadDeadline(time.Now().Add(time.Minute))
	out := bufio.NewReader(read)
	if _, err := out.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	end()
	if _, err := io.ReadAll(out); err != nil {
		t.Errorf("a process lives on: %v", err)
	}
}

func TestDescendantsEndWithAKilledParent(t *testing.T) {
	t.Parallel()
	parent := exec.Command(os.Args[0])
	parent.Env = append(os.Environ(), "CHILD_TEST_PARENT=1")
	wantEnded(t, parent, parent.Start, func() { _, _ = parent.Process.Kill(), parent.Wait() })
}

func TestDescendantsEndWithTheContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cmd := Command(ctx, "sh", "-c", family)
	wantEnded(t, cmd.Cmd, cmd.Start, func() { cancel(); _ = cmd.Wait() })
}

func TestAChildThatHasEndedIsForgotten(t *testing.T) {
	if out, err := Command(t.Context(), "echo", "done").Output(); string(out) != "done\n" || err != nil {
		t.Fatalf("%q, %v", out, err)
	}
	if Close(); running.watcher != nil {
		t.Errorf("the watcher still has %v", running.pids)
	}
}
