package review

import (
	"net/http"
	"slices"
	"strings"

	"example.com/git-escrow/internal/ledger"
)

// A selection is the actions that one page shows and one form decides: whole units, in the order in which they land.
type selection struct {
	subject *ledger.Record // the one that the page is named after
	records []*ledger.Record
}

// selectionOf reads the actions that ids name, each with its unit. An id may be several, with spaces between.
func (s *Server) selectionOf(v *request, ids ...string) (*selection, error) {
	ctx, chosen, has := v.Context(), &selection{}, map[string]bool{}
	ids = strings.Fields(strings.Join(ids, " "))
	if len(ids) == 0 {
		return nil, refuse(http.StatusBadRequest, "nothing is selected; go back, and tick what you want to decide")
	}
	for _, id := range ids {
		if has[id] {
			continue
		}
		r, err := s.b.Ledger().Record(ctx, id)
		if err != nil {
			return nil, err
		}
		unit, err := s.b.Unit(ctx, r)
		if err != nil {
			return nil, err
		}
		// The page and its digest must come from one reading.
		if i := slices.IndexFunc(unit, func(other *ledger.Record) bool { return other.ID == r.ID }); i >= 0 {
			r = unit[i]
		} else {
			unit = []*ledger.Record{r}
		}
		if chosen.subject == nil {
			chosen.subject = r
		} else if r.Task != chosen.subject.Task || r.Task == "" && r.Group != chosen.subject.Group {
			return nil, refuse(http.StatusBadRequest, "these actions are of several tasks, and are decided task by task")
		}
		for _, member := range unit {
			if !has[member.ID] {
				chosen.records, has[member.ID] = append(chosen.records, member), true
			}
		}
	}
	slices.SortStableFunc(chosen.records, func(x, y *ledger.Record) int { return x.ProposedAt.Compare(y.ProposedAt) })
	s.b.InOrder(chosen.records)
	return chosen, s.checkScope(v, chosen.records...)
}

// ids names the selection, its subject first.
func (c *selection) ids() string {
	ids := []string{c.subject.ID}
	for _, r := range c.records {
		if r.ID != c.subject.ID {
			ids = append(ids, r.ID)
		}
	}
	return strings.Join(ids, " ")
}
