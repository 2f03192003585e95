package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A reader holds the queries that work both inside and outside a transaction.
type reader struct{ q querier }

func (r reader) exec(ctx context.Context, query string, args ...any) error {
	_, err := r.q.ExecContext(ctx, query, args...)
	return err
}

// one scans a single value, and reports whether there was a row.
func (r reader) one(ctx context.Context, into any, query string, args ...any) (bool, error) {
	err := r.q.QueryRowContext(ctx, query, args...).Scan(into)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// each scans every row into the same values, and calls visit after each.
func (r reader) each(ctx context.Context, query string, args, into []any, visit func() error) error {
	rows, err := r.q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// decodeAll returns the JSON values that a query selects.
func decodeAll[T any](ctx context.Context, r reader, query string, args ...any) ([]*T, error) {
	all := []*T{}
	var encoded []byte
	err := r.each(ctx, query, args, []any{&encoded}, func() error {
		all = append(all, new(T))
		return json.Unmarshal(encoded, all[len(all)-1])
	})
	return all, err
}

// column makes any bytes fit a text column, without making two values one.
func column[S ~string](s S) string {
	quoted := strconv.QuoteToASCII(string(s))
	return quoted[1 : len(quoted)-1]
}

func uncolumn(stored string) string {
	s, _ := strconv.Unquote(`"` + stored + `"`)
	return s
}

// conditions collects a WHERE clause. Values never enter its text.
type conditions struct {
	parts []string
	args  []any
}

// add takes a condition with one "?".
func (c *conditions) add(condition string, value any) {
	c.parts = append(c.parts, strings.Replace(condition, "?", c.arg(value), 1))
}

// equal adds a condition unless value is empty.
func (c *conditions) equal(name, value string) {
	if value != "" {
		c.add(name+" = ?", column(value))
	}
}

func (c *conditions) arg(value any) string {
	c.args = append(c.args, value)
	return "$" + strconv.Itoa(len(c.args))
}

func among[T any](c *conditions, name string, values []T) {
	marks := make([]string, len(values))
	for i, value := range values {
		marks[i] = c.arg(value)
	}
	c.parts = append(c.parts, name+" IN ("+strings.Join(marks, ", ")+")")
}

func (c *conditions) String() string {
	if len(c.parts) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(c.parts, " AND ")
}
