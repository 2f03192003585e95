package prompt

import (
	"cmp"
	"fmt"
	"sync"

	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
)

// News tells the holds that are worth a bell from those that a person has heard of.
type News struct {
	mutex sync.Mutex
	known map[string]bool
}

// Is reports whether a record is a new hold. One that takes the place of another
// for the same reasons is not, or each edit of a held file would ring.
func (n *News) Is(r *ledger.Record) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	what := cmp.Or(r.ReplaceKey, r.ID)
	for _, f := range r.Findings {
		what += fmt.Sprintf(" %q %q", f.Rule, f.Path)
	}
	known := n.known[what]
	if n.known == nil {
		n.known = map[string]bool{}
	}
	switch r.State {
	case ledger.Held:
		n.known[what] = true
	case ledger.Released, ledger.Discarded:
		delete(n.known, what)
	}
	return r.State == ledger.Held && !known
}

// Notice says in a line that an action is held.
func Notice(r *ledger.Record) string {
	return fmt.Sprintf("%s is held: %.100s", r.Short(), display.What(r))
}
