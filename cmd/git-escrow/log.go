package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

func logCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "log",
		Usage: "print the record of every decision, and check it",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "repo", Usage: "only repositories whose name contains `TEXT`"},
			&cli.StringFlag{Name: "actor", Usage: "only what `NAME` proposed"},
			&cli.StringFlag{Name: "verdict", Usage: "only this `VERDICT`: allow, hold or deny"},
			&cli.StringFlag{Name: "task", Usage: "only the task with this `ID`"},
			&cli.StringFlag{Name: "since", Usage: "only from `TIME` on: a date, a date and time, or an age such as 2h or 7d"},
			&cli.StringFlag{Name: "until", Usage: "only before `TIME`"},
			jsonFlag,
		},
		Action:      runLog,
		Subcommands: logChecks(),
	}}
}

func runLog(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	wanted, err := logFilter(c)
	if err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	return throughPager(func(w io.Writer) error {
		out := bufio.NewWriter(w)
		var audit display.Audit
		err := b.Ledger().Entries(c.Context, ledger.Span{}, func(e *ledger.Entry) (err error) {
			if !wanted(e) {
				return nil
			} else if c.Bool(jsonFlag.Name) {
				_, err = out.Write(append(e.Stored, '\n')) // byte for byte, so that a stranger can hash it
				return err
			}
			audit.Add(e)
			_, err = fmt.Fprintln(out, display.Entry(e))
			return err
		})
		fmt.Fprint(out, audit.String())
		return cmp.Or(err, out.Flush())
	})
}

func logFilter(c *cli.Context) (func(*ledger.Entry) bool, error) {
	repo, actor, task, verdict := c.String("repo"), c.String("actor"), c.String("task"), facts.Verdict(strings.ToLower(c.String("verdict")))
	if !slices.Contains([]facts.Verdict{"", facts.Allow, facts.Hold, facts.Deny}, verdict) {
		return nil, usagef(c, "%q is not a verdict; give allow, hold or deny", verdict)
	}
	since, err1 := parseMoment(c.String("since"))
	until, err2 := parseMoment(c.String("until"))
	if err := cmp.Or(err1, err2); err != nil {
		return nil, usagef(c, "%v", err)
	}
	return func(e *ledger.Entry) bool {
		return strings.Contains(string(e.Repo), repo) && strings.HasPrefix(e.Task, task) &&
			(actor == "" || e.Actor == actor) && (verdict == "" || e.Verdict == verdict) &&
			!e.Time.Before(since) && (until.IsZero() || e.Time.Before(until))
	}, nil
}

// parseMoment reads a local time, or an age. The empty string is the zero time.
func parseMoment(written string) (time.Time, error) {
	if written == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, written, time.Local); err == nil {
			return moment, nil
		}
	}
	age, ok := parseAge(written)
	if !ok {
		return time.Time{}, errors.New(`"` + written + `" is not a time such as 2030-01-31, "2030-01-31 14:00", 2h or 7d`)
	}
	return time.Now().Add(-age), nil
}
