package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/ledger/search"
	"example.com/git-escrow/internal/text/glob"
)

func logCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "log",
		Usage: "print the record of every decision, and check it",
		Flags: append(logFilterFlags(), jsonFlag,
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on printing new entries until interrupted", DisableDefaultText: true}),
		Action:      runLog,
		Subcommands: append(logChecks(), logReports()...),
	}}
}

func logFilterFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "repo", Usage: "only repositories whose name contains `TEXT`"},
		&cli.StringFlag{Name: "actor", Usage: "only what `NAME` proposed"},
		&cli.StringFlag{Name: "verdict", Usage: "only this `VERDICT`: allow, hold or deny"},
		&cli.StringFlag{Name: "task", Usage: "only the task with this `ID`"},
		&cli.StringFlag{Name: "since", Usage: "only from `TIME` on: a date, a date and time, or an age such as 2h or 7d"},
		&cli.StringFlag{Name: "until", Usage: "only before `TIME`"},
		&cli.StringFlag{Name: "commit", Usage: "only what brought `COMMIT`, or moved a ref to it"},
		&cli.StringFlag{Name: "path", Usage: "only what changed a path that fits `GLOB`, from the repository's top"},
	}
}

func runLog(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	query, err := logQuery(c)
	if err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	write := func(w io.Writer) error {
		out, wanted := bufio.NewWriter(w), query.Over(c.Context, b.Ledger())
		var audit search.Audit
		visit := func(e *ledger.Entry) error {
			ok, err := wanted(e)
			if !ok {
				return err
			} else if c.Bool(jsonFlag.Name) {
				_, err = out.Write(append(e.Stored, '\n')) // byte for byte, so that a stranger can hash it
				return err
			}
			audit.Add(e)
			_, err = fmt.Fprintln(out, display.Entry(e))
			return err
		}
		if c.Bool("follow") {
			return search.Follow(c.Context, b.Ledger(), visit, out.Flush)
		}
		err := b.Ledger().Entries(c.Context, ledger.Span{}, visit)
		if sum := display.Audit(&audit); sum != "" {
			fmt.Fprint(out, "\n", sum)
		}
		return cmp.Or(err, out.Flush())
	}
	if c.Bool("follow") {
		return write(os.Stdout)
	}
	return throughPager(write)
}

func logQuery(c *cli.Context) (search.Query, error) {
	// A filter counts before a subcommand too.
	given := func(name string) (value string) {
		for _, level := range c.Lineage() {
			value = cmp.Or(value, level.String(name))
		}
		return value
	}
	q := search.Query{Repo: given("repo"), Actor: given("actor"), Task: given("task"), Verdict: facts.Verdict(strings.ToLower(given("verdict")))}
	if !slices.Contains([]facts.Verdict{"", facts.Allow, facts.Hold, facts.Deny}, q.Verdict) {
		return q, usagef(c, "%q is not a verdict; give allow, hold or deny", q.Verdict)
	}
	var bad [4]error
	q.Since, bad[0] = parseMoment(given("since"))
	q.Until, bad[1] = parseMoment(given("until"))
	q.Commit, bad[2] = commitNamed(c.Context, given("commit"))
	if path := given("path"); path != "" {
		q.Paths, bad[3] = glob.Paths([]string{path})
	}
	if err := cmp.Or(bad[:]...); err != nil {
		return q, usagef(c, "%v", err)
	}
	return q, nil
}

// commitNamed returns the start of a commit's id. Only a name, such as HEAD, needs a repository.
func commitNamed(ctx context.Context, name string) (string, error) {
	if id := strings.ToLower(name); id == "" || len(id) >= 7 && strings.Trim(id, "0123456789abcdef") == "" {
		return id, nil
	}
	if checkout, err := git.Find(ctx, "."); err == nil {
		if id, err := checkout.Repo().Resolve(ctx, name+"^{commit}"); err == nil {
			return id, nil
		}
	}
	return "", fmt.Errorf("%q names no commit here; give at least 7 digits of its id", name)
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
