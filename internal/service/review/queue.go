package review

import (
	"context"
	"crypto/sha256"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
)

const (
	groupsPerPage = 20
	rowsInGroup   = 5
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
	Tabs       []*queueTab
	Tab        *queueTab
	Filter     queue.Filter
	Query      template.URL // of the filter; empty if it picks all
	Unfinished int
	Groups     []queueGroup
	Recent     []queueRow
	Pager      pager
	Version    string
}

// A queueGroup is a task with the first of its actions, or actions that have no task.
type queueGroup struct {
	*queue.TaskInfo
	Rows []queueRow
	More int
}

type queueRow struct {
	*queue.Item
	First []facts.Finding
	More  int
}

// A pager links to the neighbours of a page of a list.
type pager struct {
	Note           string
	Previous, Next string
}

func rowOf(r queue.Item) queueRow {
	var first []facts.Finding
	for _, f := range r.Findings {
		// Several commits may have the same finding.
		if len(first) < findingsInRow && !slices.ContainsFunc(first, func(g facts.Finding) bool { return g.Path == f.Path && g.Message == f.Message }) {
			first = append(first, f)
		}
	}
	return queueRow{&r, first, len(r.Findings) - len(first)}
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
	query := url.Values{}
	field := func(name string) string {
		if value := strings.TrimSpace(v.FormValue(name)); value != "" {
			query.Set(name, value)
		}
		return query.Get(name)
	}
	view.Filter = queue.Filter{States: view.Tab.states, Repo: field("repo"), Agent: field("agent"), Kind: facts.Kind(field("kind")), Rule: field("rule")}
	view.Query = template.URL(query.Encode())
	if err := s.fillQueue(ctx, &view, v.number("skip")); err != nil {
		return err
	}
	title := "Queue"
	if waiting := view.Tabs[0].Count + view.Unfinished; waiting > 0 {
		title = "(" + number(waiting) + ") Queue"
	}
	return v.render(http.StatusOK, "queue", title, view)
}

func (s *Server) fillQueue(ctx context.Context, view *queueView, skip int) error {
	groups, err := queue.Newest(ctx, s.b, view.Filter, skip, groupsPerPage+1)
	if err != nil {
		return err
	}
	link := func(skip int) string { return fmt.Sprintf("./?tab=%s&skip=%d&%s", view.Tab.Name, skip, view.Query) }
	if len(groups) > groupsPerPage {
		groups, view.Pager.Next = groups[:groupsPerPage], link(skip+groupsPerPage)
	}
	if skip > 0 {
		view.Pager.Previous = link(max(0, skip-groupsPerPage))
	}
	var shown []*queue.Item
	for _, group := range groups {
		if last := len(view.Groups) - 1; last < 0 || group.TaskInfo != nil || view.Groups[last].TaskInfo != nil {
			view.Groups = append(view.Groups, queueGroup{TaskInfo: group.TaskInfo, More: max(0, len(group.Items)-rowsInGroup)})
		}
		g := &view.Groups[len(view.Groups)-1]
		for _, item := range group.Items[:min(rowsInGroup, len(group.Items))] {
			row := rowOf(item)
			g.Rows, shown = append(g.Rows, row), append(shown, row.Item)
		}
	}
	s.addOutlooks(shown...)
	if view.Pager != (pager{}) && len(groups) > 0 {
		view.Pager.Note = number(skip+1) + " to " + number(skip+len(groups)) + ", newest first"
	}
	if view.Pager != (pager{}) || view.Tab.Name != "" || view.Query != "" {
		return nil
	}
	latest, err := s.b.Ledger().Records(ctx, ledger.Filter{Newest: true, Limit: recentLooked})
	for _, r := range slices.DeleteFunc(latest, (*ledger.Record).IsOpen) {
		view.Recent = append(view.Recent, queueRow{Item: &queue.Item{Record: r}})
	}
	return err
}

// ledgerVersion changes with each entry of the log, on any node, with each new outlook, and each minute, as ages do.
func (s *Server) ledgerVersion(ctx context.Context) (string, error) {
	checkpoint, err := s.b.Ledger().Checkpoint(ctx)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, checkpoint, s.outlooks.version(), s.b.Ledger().Now().Unix()/60))), err
}

// version tells an open page whether it is out of date: the queue, or the actions that id names.
func (s *Server) version(v *request) error {
	version, err := s.ledgerVersion(v.Context())
	if id := v.FormValue("id"); id != "" {
		var chosen *selection
		if chosen, err = s.selectionOf(v, id); err == nil {
			version = versionOf(chosen.records)
		}
	}
	if err == nil {
		v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(v.w, version)
	}
	return err
}
