package ledger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"modernc.org/sqlite"
)

// Parsing its statements is a third of the work of an admission, and SQLite's
// driver, unlike PostgreSQL's, forgets them. This one keeps them for each connection.
const keepingSQLite = "sqlite-keeping"

// maxKept bounds a connection's statements, of which those with lists have many forms.
const maxKept = 256

func init() { sql.Register(keepingSQLite, keepingDriver{}) }

type keepingDriver struct{}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

func (keepingDriver) Open(name string) (driver.Conn, error) {
	conn, err := (&sqlite.Driver{}).Open(name)
	if err != nil {
		return nil, err
	}
	return &keepingConn{sqliteConn: conn.(sqliteConn), idle: map[string]statement{}}, nil
}

// A keepingConn, like any connection, is used by one goroutine at a time.
type keepingConn struct {
	sqliteConn
	idle map[string]statement // one whose rows are being read is not here
}

func (c *keepingConn) take(ctx context.Context, query string) (statement, error) {
	if s, ok := c.idle[query]; ok {
		delete(c.idle, query)
		return s, nil
	}
	s, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.(statement), nil
}

// giveBack keeps a statement unless its last use failed, and returns that failure.
func (c *keepingConn) giveBack(query string, s statement, failure error) error {
	if failure != nil || c.idle[query] != nil {
		_ = s.Close() // it would only repeat the failure
		return failure
	}
	if len(c.idle) >= maxKept {
		failure = c.forget()
	}
	c.idle[query] = s
	return failure
}

func (c *keepingConn) forget() (err error) {
	for _, s := range c.idle {
		err = errors.Join(err, s.Close())
	}
	clear(c.idle)
	return err
}

// unwatched spares the driver a goroutine for each statement, which costs as
// much as most of them do. database/sql still stops before a statement and between rows.
func unwatched(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }

func (c *keepingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.take(ctx, query)
	if err != nil {
		return nil, err
	}
	result, err := s.ExecContext(unwatched(ctx), args)
	return result, c.giveBack(query, s, err)
}

func (c *keepingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.take(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := s.QueryContext(unwatched(ctx), args)
	if err != nil {
		return nil, c.giveBack(query, s, err)
	}
	return keptRows{rows, func() error { return c.giveBack(query, s, rows.Close()) }}, nil
}

func (c *keepingConn) Close() error { return errors.Join(c.forget(), c.sqliteConn.Close()) }

type keptRows struct {
	driver.Rows
	end func() error
}

func (r keptRows) Close() error { return r.end() }
