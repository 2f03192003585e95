package review

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

const (
	rowsPerPage   = 20
	findingsInRow = 2
	recentLooked  = 10 // how many of the latest actions are searched for those that have ended
)

// A queueTab is the actions in some states. Held ones have a tab to themselves,
// which an index gives in order, however many there are.
type queueTab struct {
	Name, Title string
	Count       int // of a tab of open actions
	Current     bool

	states []ledger.State
}

func queueTabs() []*queueTab {
	return []*queueTab{
		{Title: "Held", states: []ledger.State{ledger.Held}},
		{Name: "unfinished", Title: "Unfinished", states: []ledger.State{ledger.Failed, ledger.Unknown, ledger.Admitted}},
		{Name: "denied", Title: "Denied", states: []ledger.State{ledger.Denied}},
		{Name: "landed", Title: "Landed", states: []ledger.State{ledger.Released}},
		{Name: "all", Title: "All"},
	}
}

type queueView struct {
	Tabs         []*queueTab
	Tab          *queueTab
	Unfinished   int
	Rows, Recent []queueRow
	Pager        pager
	Version      string
}

type queueRow struct {
	*ledger.Record
	First []facts.Finding
	More  int
}

// A pager links to the neighbours of a page of a list.
type pager struct {
	Note           string
	Previous, Next string
}

func rowOf(r *ledger.Record) queueRow {
	var first []facts.Finding
	for _, f := range r.Findings {
		// Several commits may have the same finding.
		if len(first) < findingsInRow && !slices.ContainsFunc(first, func(g facts.Finding) bool { return g.Path == f.Path && g.Message == f.Message }) {
			first = append(first, f)
		}
	}
	return queueRow{r, first, len(r.Findings) - len(first)}
}

func (s *Server) queuePage(v *request) (err error) {
	ctx, view := v.Context(), queueView{Tabs: queueTabs()}
	// First, so that a change while the page is made is seen at the next look.
	if view.Version, err = s.ledgerVersion(ctx); err != nil {
		return err
	}
	for _, tab := range view.Tabs[:2] {
		if tab.Count, err = s.b.Ledger().Count(ctx, ledger.Filter{States: tab.states}); err != nil {
			return err
		}
	}
	view.Tab = view.Tabs[max(0, slices.IndexFunc(view.Tabs, func(t *queueTab) bool { return t.Name == v.FormValue("tab") }))]
	view.Tab.Current, view.Unfinished = true, view.Tabs[1].Count
	skip := v.number("skip")
	if err := s.fillQueue(ctx, &view, skip); err != nil {
		return err
	}
	title := "Queue"
	if waiting := view.Tabs[0].Count + view.Unfinished; waiting > 0 {
		title = "(" + number(waiting) + ") Queue"
	}
	return v.render(http.StatusOK, "queue", title, view)
}

func (s *Server) fillQueue(ctx context.Context, view *queueView, skip int) error {
	records, err := s.b.Ledger().Records(ctx, ledger.Filter{States: view.Tab.states, Newest: true, Limit: rowsPerPage + 1, Offset: skip})
	if err != nil {
		return err
	}
	for _, r := range records[:min(rowsPerPage, len(records))] {
		view.Rows = append(view.Rows, rowOf(r))
	}
	link := func(skip int) string { return fmt.Sprintf("./?tab=%s&skip=%d", view.Tab.Name, skip) }
	if len(records) > rowsPerPage {
		view.Pager.Next = link(skip + rowsPerPage)
	}
	if skip > 0 {
		view.Pager.Previous = link(max(0, skip-rowsPerPage))
	}
	if view.Pager != (pager{}) {
		if len(view.Rows) > 0 {
			view.Pager.Note = number(skip+1) + " to " + number(skip+len(view.Rows)) + ", newest first"
		}
		return nil
	} else if view.Tab.Name != "" {
		return nil
	}
	latest, err := s.b.Ledger().Records(ctx, ledger.Filter{Newest: true, Limit: recentLooked})
	for _, r := range slices.DeleteFunc(latest, (*ledger.Record).IsOpen) {
		view.Recent = append(view.Recent, queueRow{Record: r})
	}
	return err
}

// ledgerVersion changes with each entry of the log, on any node, and each minute, as ages do.
func (s *Server) ledgerVersion(ctx context.Context) (string, error) {
	checkpoint, err := s.b.Ledger().Checkpoint(ctx)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, checkpoint, s.b.Ledger().Now().Unix()/60))), err
}

// version tells an open page whether it is out of date: the queue, or the action that id names.
func (s *Server) version(v *request) error {
	version, err := s.ledgerVersion(v.Context())
	if id := v.FormValue("id"); id != "" {
		var unit []*ledger.Record
		_, unit, err = s.unitOf(v, id)
		version = unitVersion(unit)
	}
	if err == nil {
		v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(v.w, version)
	}
	return err
}
