package ledger

import (
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// A Place is a point in one ledger's log: the first two lines of a checkpoint.
type Place struct {
	origin origin
	size   int64
}

// PlaceOf returns the place that a checkpoint states, unchecked, or else the zero Place.
func PlaceOf(signed string) Place {
	c, err := parseCheckpoint(signed)
	if err != nil {
		return Place{}
	}
	return Place{c.origin, c.size}
}

// ParsePlace reads what String writes.
func ParsePlace(written string) (Place, error) {
	fields := strings.Fields(strings.ToLower(written))
	p := PlaceOf(strings.Join(append(fields, tlog.Hash{}.String(), ""), "\n"))
	if len(fields) != 2 || p.origin.ledger == "" {
		return p, fmt.Errorf("%q is not a place in a log; write the first two lines of \"git escrow log checkpoint\", with a space between them", written)
	}
	return p, nil
}

func (p Place) String() string { return fmt.Sprintf("%s %d", p.origin, p.size) }

// NotAfter reports whether p is at or before q. Places in different ledgers have no order.
func (p Place) NotAfter(q Place) bool {
	return p.origin.ledger == q.origin.ledger && cmp.Or(cmp.Compare(p.origin.since, q.origin.since), cmp.Compare(p.size, q.size)) <= 0
}
