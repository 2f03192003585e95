package task

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/process/child"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/terminal"
)

// unconfined runs the command as the user, with only its git sent to the shadow remotes.
func (r *run) unconfined(ctx context.Context) (*Result, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("cannot serve the shadow remote on loopback: %w", err)
	}
	// Every user of this machine can reach the listener.
	login := "task:" + rand.Text()
	authorization := "Basic " + base64.StdEncoding.EncodeToString([]byte(login))
	stop := r.serve(listener, requiring(authorization, r.handler(nil)))
	base := "http://" + listener.Addr().String()
	settings := append(routing(r.remotes, base, false),
		git.Setting{Key: "http." + base + "/.extraHeader"}, // the user's own headers are for the real remote
		git.Setting{Key: "http." + base + "/.extraHeader", Value: "Authorization: " + authorization})
	r.Say("not confined: pushes are judged, but the command has your credentials, files and network, and can go around escrow")

	cmd := child.Command(ctx, r.Args[0], r.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), git.SettingsVariable(os.Getenv("GIT_CONFIG_PARAMETERS"), settings),
		idVariable+"="+r.task.ID, addressVariable+"=http://"+login+"@"+listener.Addr().String())
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start %q: %w", r.Args[0], err), r.markEnded(ctx, nil))
	}
	done := terminal.Lend(func(signal syscall.Signal) { _ = cmd.Process.Signal(signal) })
	err = cmd.Wait()
	done()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		return nil, err
	}
	stop()
	return r.finish(ctx, sandbox.ShellStatus(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil, r.Remotes.Drain(ctx))
}
