package boundary

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"modernc.org/sqlite"

	"example.com/git-escrow/internal/ledger"
)

// The faults live here alone. A process of the campaign is this test binary,
// with the real boundary over a database driver and a door that misbehave.

// A job is what one process of a history does, and what goes wrong in it.
type job struct {
	Dir     string
	Approve string // an action's id
	Push    string // or a ref; with neither, the process recovers
	Commit  int

	Fault  string // kill, fail or jump
	At     string // the kind of step
	Skip   int    // how many such steps go well first
	Offset time.Duration
	// Sabotage drops each admission's transaction, and reports success.
	Sabotage bool
}

// steps are the places where something can go wrong. A failure at "committed"
// or "sent" is a write that landed anyway; one at "answer" is a lost acknowledgement.
var steps = []string{"describe", "begin", "write", "commit", "committed", "send", "sent", "ask", "answer"}

// An answer is what a process told its caller.
type answer struct {
	Action string
	State  ledger.State
}

const jobVariable = "ESCROW_TEST_JOB"

func TestMain(m *testing.M) {
	if encoded := os.Getenv(jobVariable); encoded != "" {
		var j job
		if err := json.Unmarshal([]byte(encoded), &j); err != nil {
			panic(err)
		}
		j.run(context.Background())
		return
	}
	m.Run()
}

func (j job) run(ctx context.Context) {
	var c clock
	var seen atomic.Int64
	step := func(name string) error {
		if name != j.At || seen.Add(1) != int64(j.Skip)+1 {
			return nil
		}
		_ = appendLine(j.Dir+".faults", j.Fault+" at "+j.At)
		switch j.Fault {
		case "kill":
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		case "jump":
			c.jump(j.Offset)
			return nil
		}
		return errors.New("a made-up fault")
	}
	sql.Register("faulty", faultyDriver{step, j.Sabotage})
	w, err := openWorld(ctx, j.Dir, ledger.Options{Now: c.now, Driver: "faulty"})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer w.b.Close()
	w.step = step
	var records []*ledger.Record
	switch {
	case j.Approve != "":
		records, err = w.approve(ctx, j.Approve)
	case j.Push != "":
		records, err = w.push(ctx, j.Commit, j.Push)
	default:
		records, err = w.b.Recover(ctx)
	}
	if err == nil && len(records) > 0 && step("answer") == nil {
		_ = appendLine(j.Dir+".answers", answer{records[0].ID, records[0].State})
	}
}

type faultyDriver struct {
	step     func(string) error
	sabotage bool
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
}

func (d faultyDriver) Open(name string) (driver.Conn, error) {
	conn, err := (&sqlite.Driver{}).Open(name)
	if err != nil {
		return nil, err
	}
	return &faultyConn{sqliteConn: conn.(sqliteConn), faultyDriver: d}, nil
}

type faultyConn struct {
	sqliteConn
	faultyDriver
	tx       driver.Tx
	admitted bool
}

func (c *faultyConn) BeginTx(ctx context.Context, opts driver.TxOptions) (tx driver.Tx, err error) {
	if err := c.step("begin"); err != nil {
		return nil, err
	}
	c.admitted = false
	c.tx, err = c.sqliteConn.BeginTx(ctx, opts)
	return c, err
}

func (c *faultyConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.step("write"); err != nil {
		return nil, err
	}
	c.admitted = c.admitted || strings.Contains(query, "INTO receipts")
	return c.sqliteConn.ExecContext(ctx, query, args)
}

func (c *faultyConn) Rollback() error { return c.tx.Rollback() }

func (c *faultyConn) Commit() error {
	if err := c.step("commit"); err != nil || c.sabotage && c.admitted {
		return errors.Join(err, c.tx.Rollback())
	}
	return errors.Join(c.tx.Commit(), c.step("committed"))
}
