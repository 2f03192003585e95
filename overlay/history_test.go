package overlay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/sandbox"
)

// A sitting is one process of a fault history. It does what the commands do:
// it recovers, starts or resumes the task, and approves what waits.
type sitting struct {
	Dir, Task string
	Scripts   []string // the task's commands; with none, it runs only if it can be resumed
	Fails     bool     // its status is not 0, so its last changes are held
	Flushes   bool     // it lasts long enough for its copy to be synced
	Approves  bool
}

// The files in which a sitting notes marks, where no power cut reaches.
const (
	notedWritten      = "written"      // the task's command has ended
	notedAcknowledged = "acknowledged" // escrow has applied it, or said that it is held
)

func playHistory(encoded string) error {
	var s sitting
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	ctx := context.Background()
	b, err := boundary.Open(ctx, config.HomeAt(filepath.Join(s.Dir, "escrow")))
	if err != nil {
		return err
	}
	defer b.Close()
	door := NewDoor(b, ownMirror{})
	b.Register(door)
	if err := Recover(ctx, b.Home()); err != nil {
		return err
	}
	if _, err := b.Recover(ctx); err != nil {
		return err
	}
	if len(s.Scripts) > 0 || !s.Approves && Unfinished(b.Home(), s.Task) {
		return s.runTask(ctx, door)
	}
	held, err := b.Ledger().Records(ctx, ledger.Filter{States: []ledger.State{ledger.Held, ledger.Failed}})
	for _, r := range held {
		if s.Approves {
			issuer, _ := b.Approvers().IssuerFor(b.Approvers().Keys.Current)
			_, refusal := b.Approve(ctx, []*ledger.Record{r}, issuer)
			fmt.Println("approval:", refusal) // a conflict stays held
		}
	}
	return err
}

// note appends what a script prints in a folder.
func (s sitting) note(file, dir, script string) {
	cmd := exec.Command("sh", "-c", fmt.Sprintf("(%s) >> %s.%s", script, s.Dir, file))
	cmd.Dir, cmd.Env = dir, environment()
	_ = cmd.Run() // a command may fail, and then notes nothing
}

// printMarks prints those of a work tree and of its commits.
const printMarks = `grep -rhoE --exclude-dir=.git --exclude-dir='.escrow-*' '(user|task|risky)-[a-z]+-[0-9]+' .; git log --branches --format=%s`

func withNoSandbox(ctx context.Context, command string, _ Mounter, stdin io.Reader, stdout io.Writer) error {
	if command == "__import" {
		return Import(ctx, stdin)
	}
	return Export(ctx, stdin, stdout)
}

func (s sitting) runTask(ctx context.Context, door *Door) error {
	task, taskErr := door.boundary.Ledger().Task(ctx, s.Task)
	checkout, err := git.Find(ctx, filepath.Join(s.Dir, "work"))
	if err := errors.Join(taskErr, err); err != nil {
		return err
	}
	door.Say = func(format string, args ...any) { fmt.Printf(format+"\n", args...) }
	w, err := Open(ctx, door, task, checkout, Options{Home: "/home/dev", Say: door.Say, NoMounts: true})
	if errors.Is(err, errTornCopy) {
		fmt.Println(err)
		return nil
	} else if err != nil {
		return err
	}
	defer w.Close()
	if _, err := w.Mounts(ctx, sandbox.Spec{}); err != nil {
		return err
	}
	if s.Flushes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	l := &Live{Workspace: w, actor: approvers.LocalAgent(), inside: withNoSandbox, lineage: noLineage{}, wake: make(chan struct{}, 1)}
	if task.InPlace {
		_ = l.watch(ctx) // with no watch, each round looks at all
	}
	for _, script := range s.Scripts {
		s.note(notedWritten, w.Root(), script)
		for rounds := 0; task.InPlace && rounds < 2; rounds++ {
			time.Sleep(quiet) // a round passes over what is younger
			l.round(ctx)
			s.note(notedAcknowledged, checkout.Root, printMarks)
			if err := l.checkpoint(len(script)%2 == 0); err != nil {
				return err
			}
		}
	}
	if task.InPlace {
		err = l.Flush(ctx)
	}
	if err := errors.Join(err, w.Collect(ctx, withNoSandbox)); err != nil {
		return err
	}
	records, err := w.Propose(ctx, Ending{Actor: l.actor, Failed: s.Fails})
	for _, r := range records {
		fmt.Println("proposed:", r.State, r.Reason, r.Findings)
	}
	if w.Close(); err == nil && len(s.Scripts) > 0 {
		s.note(notedAcknowledged, "/", "cat "+s.Dir+"."+notedWritten)
	}
	return err
}

func (s sitting) command(output *os.File) *exec.Cmd {
	encoded, _ := json.Marshal(s)
	cmd := exec.Command(os.Args[0], "__history", string(encoded))
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "GOGC=400"), output, output
	return cmd
}
