// Package demo tells the whole story on throw-away repositories. It runs the
// real program, with a home and a state folder of its own.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/testrepos"
)

// Run tells the story to out. Program is the path of git-escrow. It is an error
// if any step ends otherwise than the story says.
func Run(ctx context.Context, program string, out io.Writer) error {
	if _, err := git.CheckVersion(ctx); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "git-escrow-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = sandbox.RemoveAll(dir) }()
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	s := &stage{ctx: ctx, program: program, out: out, dir: dir}
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.setUp()
		s.tell()
	}()
	<-done
	return s.err
}

// A stage is where the story happens. A step that goes wrong ends its goroutine.
type stage struct {
	ctx      context.Context
	program  string
	out      io.Writer
	dir      string
	work     *testrepos.Repo
	runFlags []string
	err      error
}

func (*stage) Helper() {}

func (s *stage) Fatalf(format string, args ...any) {
	s.err = fmt.Errorf("the demo went wrong: "+format, args...)
	runtime.Goexit()
}

func (s *stage) setUp() {
	_, s.work = testrepos.NewProject(s, s.dir)
	home := filepath.Join(s.dir, "home")
	s.work.Env = append(s.work.Env, "HOME="+home, "ESCROW_HOME="+filepath.Join(s.dir, "escrow"))
	settings := []byte("[user]\nname = Dev\nemail = dev@example.com\n")
	if err := errors.Join(os.Mkdir(home, 0o700), os.WriteFile(filepath.Join(home, ".gitconfig"), settings, 0o600)); err != nil {
		s.Fatalf("%v", err)
	}
	if _, status := s.call("run", "--", "true"); status != 0 {
		s.runFlags = []string{"--no-sandbox"}
	}
}

func (s *stage) call(args ...string) (said string, status int) {
	var output bytes.Buffer
	cmd := exec.CommandContext(s.ctx, s.program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.work.Dir, s.work.Env, &output, &output
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		s.Fatalf("%v", err)
	}
	return strings.ReplaceAll(output.String(), s.dir+"/", ""), cmd.ProcessState.ExitCode()
}

func (s *stage) narrate(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

// escrow runs a command that must end with a status, and prints the lines of its
// output that match keep.
func (s *stage) escrow(shown string, want int, keep string, args ...string) string {
	said, status := s.call(args...)
	if status != want {
		s.Fatalf("\"git escrow %s\" ended with status %d, and not %d:\n%s", shown, status, want, text.Block(said))
	}
	s.narrate("  $ git escrow %s", shown)
	wanted := regexp.MustCompile(keep)
	for line := range strings.Lines(said) {
		if wanted.MatchString(line) {
			s.narrate("  %s", text.Line(strings.TrimSpace(line)))
		}
	}
	return said
}

// agent runs a script as a task, and prints what its git hears of the push.
func (s *stage) agent(want int, script string) string {
	args := append(append([]string{"run"}, s.runFlags...), "--")
	return s.escrow(strings.Join(args, " ")+" agent", want, `^remote: | -> `, append(args, "sh", "-ec", script)...)
}
