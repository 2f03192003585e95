package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/notice"
)

const noticeCommand = "__notice"

func noticeCommands() []*cli.Command {
	return []*cli.Command{{Name: noticeCommand, Hidden: true, Action: sendNotice}}
}

// announce hands each notice to a process of its own, which may outlive this
// one. A receiver that is down then delays nothing, not even a command's exit.
func announce(b *boundary.Boundary) func(ledger.Record) {
	return func(r ledger.Record) {
		if n := notice.Of(&r, b.Settings()); n != nil {
			if err := startSender(b, n); err != nil {
				say("cannot send a notice of %s: %v", r.Short(), err)
			}
		}
	}
}

func startSender(b *boundary.Boundary, n *notice.Notice) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	// A file, since a pipe would make this process wait for its reader.
	input, err := os.CreateTemp(b.Home().State, ".draft-*")
	if err != nil {
		return err
	}
	defer input.Close()
	if err := cmp.Or(os.Remove(input.Name()), json.NewEncoder(input).Encode(n)); err != nil {
		return err
	}
	if _, err := input.Seek(0, 0); err != nil {
		return err
	}
	sender := exec.Command(program, noticeCommand)
	if home := b.Home(); home.Config == home.State {
		sender.Env = append(os.Environ(), "ESCROW_HOME="+home.State)
	}
	sender.Dir, sender.Stdin, sender.SysProcAttr = "/", input, &syscall.SysProcAttr{Setsid: true}
	if err := sender.Start(); err != nil {
		return err
	}
	go sender.Wait() //nolint:errcheck // the sender puts a failure on record itself
	return nil
}

func sendNotice(c *cli.Context) error {
	var n notice.Notice
	if err := json.NewDecoder(os.Stdin).Decode(&n); err != nil {
		return err
	}
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := n.Send(c.Context, b.Settings().Notices, b.Approvers().Keys.Current); err != nil {
		return b.Store().Note(c.Context, ledger.Entry{Event: ledger.Unnoticed, Action: n.Action.ID, Reason: err.Error()})
	}
	return nil
}
