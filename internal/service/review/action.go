package review

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
)

// membersInFull is how many actions of a selection one page shows with their content.
const membersInFull = 10

// An actionView is the page of a selection: mostly one action, with what is decided with it.
type actionView struct {
	Subject *member
	Members []*member // the subject first
	Others  []queueRow
	All     []*ledger.Record // in the order in which they land
	IDs     string
	Units   int
	Task    *queue.TaskInfo
	Shown   string
	Version string

	Problem      string // why the last form was not carried out
	Reason       string // what the person had typed
	Approvable   bool
	Discardable  bool
	WholeTask    bool // a discard drops all of its atomic task
	Trimmable    bool
	Unsigned     bool // it could be approved, and this process has no key for the viewer
	Local        bool
	Passes       []string // who has approved so far
	Approvers    []string
	Destinations []string
	Next         *ledger.Record
}

// A member is one action on the page.
type member struct {
	*ledger.Record
	*outline
	Why           []*ruleGroup
	ApprovedEqual *ledger.Record
	Outlook       *queue.Outlook
	Trimmable     bool // its files and commits can be left out
	Picture       *lineageView
	Diff          diffPage
	Gone          bool   // its content is no longer kept
	Broken        string // why its content cannot be shown
}

func versionOf(unit []*ledger.Record) string {
	seen := boundary.Shown(unit)
	for _, r := range unit {
		seen += string(r.State) + r.Reason
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(seen)))
}

// actionPage shows a task, or an action with what is decided with it.
func (s *Server) actionPage(v *request) error {
	if !isID(v.PathValue("id")) {
		return refuse(http.StatusNotFound, "there is no such page")
	}
	task, records, err := s.b.Find(v.Context(), v.PathValue("id"))
	if err != nil {
		return err
	} else if task != nil {
		return s.showTask(v, task, records)
	}
	with, err := queue.DecidedWith(v.Context(), s.b, records[0])
	if err != nil {
		return err
	}
	v.Form["id"] = strings.Fields((&selection{records[0], with}).ids())
	return s.selectionPage(v)
}

func (s *Server) selectionPage(v *request) error {
	chosen, err := s.selectionOf(v, v.Form["id"]...)
	if err != nil {
		return err
	}
	return s.showActions(v, chosen, nil)
}

// showActions renders actions as they are on record, under the problem that a form met, if any.
func (s *Server) showActions(v *request, chosen *selection, problem error) (err error) {
	r, unit := chosen.subject, chosen.records
	view := &actionView{All: unit, IDs: chosen.ids(), Units: len(boundary.Units(unit)), Shown: boundary.Shown(unit), Version: versionOf(unit), Local: s.Local}
	items, err := queue.Items(v.Context(), s.b, unit)
	if err != nil {
		return err
	}
	if view.Passes, err = s.b.Approvers().Recount(v.Context(), r); err != nil {
		return err
	}
	view.Task = items[0].TaskInfo
	at := cursor{piece: v.number("at"), row: v.number("row"), line: v.number("line")}
	if view.Subject, err = s.member(v, r, at); err != nil {
		return err
	}
	view.Members = []*member{view.Subject}
	for _, other := range unit {
		switch {
		case other == r:
		case at != cursor{} || len(view.Members) == membersInFull:
			view.Others = append(view.Others, rowOf(queue.Item{Record: other}))
		default:
			m, err := s.member(v, other, cursor{})
			if err != nil {
				return err
			}
			view.Members = append(view.Members, m)
		}
	}
	var asked []*queue.Item
	for _, m := range view.Members {
		asked = append(asked, &queue.Item{Record: m.Record})
	}
	s.addOutlooks(asked...)
	for i, m := range view.Members {
		m.Outlook = asked[i].Outlook
	}
	if err := s.fillDecision(v, view, chosen); err != nil {
		return err
	}
	status := http.StatusOK
	if problem != nil {
		status, view.Problem, view.Reason = http.StatusConflict, sentence(problem.Error()), v.PostFormValue("reason")
	}
	return v.render(status, "action", r.Short()+" "+string(r.State)+": "+headline(r).String(), view)
}

func (s *Server) member(v *request, r *ledger.Record, at cursor) (*member, error) {
	ctx, m := v.Context(), &member{Record: r, Picture: lineageOf(r)}
	preview, unseen := s.b.Preview(ctx, r)
	var err error
	if m.outline, err = s.outline(ctx, r, preview); err != nil {
		return nil, err
	}
	if unseen = cmp.Or(unseen, m.unlisted); unseen == nil {
		m.Diff, unseen = s.diffPage(ctx, r, preview, m.outline, at)
	}
	if m.Gone = errors.Is(unseen, boundary.ErrNoStage) && !r.IsOpen(); unseen != nil && !m.Gone {
		m.Broken = unseen.Error()
	}
	m.Why = groupFindings(m, s.ruleReasons(ctx), v.Form.Has("all"))
	m.ApprovedEqual, err = display.ApprovedEqual(ctx, s.b, r)
	return m, err
}

// A reasonCache keeps each rule's reason, since reading them parses the whole policy.
type reasonCache struct {
	mu      sync.Mutex
	policy  string
	reasons map[string]string
}

// Warm does the work that the first page would otherwise wait for.
func (s *Server) Warm(ctx context.Context) {
	templates.get()
	s.ruleReasons(ctx)
}

func (s *Server) ruleReasons(ctx context.Context) map[string]string {
	c, policy := &s.reasons, s.b.Policy()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.policy != policy.Digest() {
		rules, err := policy.Rules(ctx)
		if err != nil {
			return nil // each finding has its own message
		}
		c.policy, c.reasons = policy.Digest(), map[string]string{}
		for _, rule := range rules {
			c.reasons[rule.Name] = rule.Reason
		}
	}
	return c.reasons
}
