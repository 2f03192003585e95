package outbox

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/inspect"
)

// mostCompared is how many of the latest requests are searched for one that overtook another.
const mostCompared = 2000

// A write is the record of a request, with its target taken apart.
type write struct {
	*ledger.Record
	method, origin, path string // the path ends in a slash
}

func writeOf(record *ledger.Record) write {
	method, address, _ := strings.Cut(string(record.Target), " ")
	address, _, _ = strings.Cut(address, "#") // one tool may undo another's work
	scheme, rest, _ := strings.Cut(address, "://")
	host, path, _ := strings.Cut(rest, "/")
	parts, _ := inspect.Segments(path, true)
	return write{record, method, scheme + "://" + host, strings.Join(append(parts, ""), "/")}
}

func (w write) wasSent() bool { return w.State != ledger.Held }

// overlaps reports whether one of two writes to a host can undo the other. A
// POST below a path adds to what is there, so it stands beside all but a DELETE.
func (w write) overlaps(other write) bool {
	methods := []string{w.method, other.method}
	nested := strings.HasPrefix(w.path, other.path) || strings.HasPrefix(other.path, w.path)
	return w.path == other.path || nested && (slices.Contains(methods, http.MethodDelete) || !slices.Contains(methods, http.MethodPost))
}

// follows reports whether w reaches the server after the other does.
func (w write) follows(other write) bool {
	if w.wasSent() {
		return other.wasSent() && w.AdmittedAt.After(other.AdmittedAt)
	}
	return w.ProposedAt.After(other.ProposedAt)
}

// overtakes reports whether a repeat of the other, made after w, is a new
// request: on, off and on again must end on. POSTs that waited together are each
// retried for their own reply, as when a task has opened two issues.
func (w write) overtakes(other write) bool {
	if w.method == http.MethodPost && other.method == http.MethodPost && other.wasSent() && w.ProposedAt.Before(other.AdmittedAt) {
		return false
	}
	return w.follows(other) && w.overlaps(other)
}

// writesBeside returns the other writes to a request's host that have or may
// yet have an effect, from every task, newest first.
func (d *Door) writesBeside(ctx context.Context, record *ledger.Record) ([]write, error) {
	records, err := d.boundary.Ledger().Records(ctx, ledger.Filter{
		Door: doorName, States: []ledger.State{ledger.Held, ledger.Admitted, ledger.Unknown, ledger.Released}, Newest: true, Limit: mostCompared,
	})
	return writesAmong(records, record), err
}

// writesAmong picks the other writes to a request's host.
func writesAmong(records []*ledger.Record, record *ledger.Record) (writes []write) {
	origin := writeOf(record).origin
	for _, other := range records {
		if w := writeOf(other); w.ID != record.ID && w.origin == origin && w.method != http.MethodGet && w.method != http.MethodHead {
			writes = append(writes, w)
		}
	}
	return writes
}
