package review

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// membersInFull is how many actions of a unit one page shows with their content.
const membersInFull = 10

// An actionView is the page of an action, with the rest of its unit.
type actionView struct {
	Subject *member
	Members []*member // the subject first
	Others  []queueRow
	Size    int // of the unit
	Shown   string
	Version string

	Problem      string // why the last form was not carried out
	Reason       string // what the person had typed
	Approvable   bool
	Discardable  bool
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
	Picture       *lineageView
	Diff          diffPage
	Gone          bool   // its content is no longer kept
	Broken        string // why its content cannot be shown
}

func (s *Server) unitOf(v *request, id string) (*ledger.Record, []*ledger.Record, error) {
	r, err := s.b.Ledger().Record(v.Context(), id)
	if err != nil {
		return nil, nil, err
	}
	unit, err := s.b.Unit(v.Context(), r)
	if err != nil {
		return nil, nil, err
	}
	// The page and its digest must come from one reading.
	if i := slices.IndexFunc(unit, func(other *ledger.Record) bool { return other.ID == r.ID }); i >= 0 {
		r = unit[i]
	} else {
		unit = []*ledger.Record{r}
	}
	return r, unit, s.checkScope(v, unit...)
}

func unitVersion(unit []*ledger.Record) string {
	seen := boundary.Shown(unit)
	for _, r := range unit {
		seen += string(r.State) + r.Reason
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(seen)))
}

func (s *Server) actionPage(v *request) error {
	id := v.PathValue("id")
	if !isID(id) {
		return refuse(http.StatusNotFound, "there is no such page")
	}
	return s.showAction(v, id, nil)
}

// showAction renders an action as it is on record, under the problem that a form met, if any.
func (s *Server) showAction(v *request, id string, problem error) error {
	r, unit, err := s.unitOf(v, id)
	if err != nil {
		return err
	}
	view := &actionView{Size: len(unit), Shown: boundary.Shown(unit), Version: unitVersion(unit), Local: s.Local}
	at := cursor{piece: v.number("at"), row: v.number("row"), line: v.number("line")}
	if view.Subject, err = s.member(v, r, at); err != nil {
		return err
	}
	view.Members = []*member{view.Subject}
	for _, other := range unit {
		switch {
		case other == r:
		case at != cursor{} || len(view.Members) == membersInFull:
			view.Others = append(view.Others, rowOf(other))
		default:
			m, err := s.member(v, other, cursor{})
			if err != nil {
				return err
			}
			view.Members = append(view.Members, m)
		}
	}
	if err := s.fillDecision(v, view, unit); err != nil {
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

const eventsDrawn = 6

// A lineageView is what came into a task and what it wrote, on the way to an action.
type lineageView struct{ In, Wrote []*eventGroup }

// An eventGroup is the events of one kind.
type eventGroup struct {
	Title, Label string
	Events       []facts.Event
	More         int
}

// lineageOf returns nil for an action whose task has no events.
func lineageOf(r *ledger.Record) *lineageView {
	if len(r.Lineage) == 0 {
		return nil
	}
	draw := func(kind, title, label string) []*eventGroup {
		events := slices.DeleteFunc(slices.Clone(r.Lineage), func(e facts.Event) bool { return e.Kind != kind })
		if drawn := min(eventsDrawn, len(events)); drawn > 0 {
			return []*eventGroup{{title, label, events[:drawn], len(events) - drawn}}
		}
		return nil
	}
	return &lineageView{
		In: slices.Concat(
			draw(facts.EventFetch, "Fetched untrusted text", facts.LabelUntrusted),
			draw(facts.EventRead, "Read a secret", facts.LabelSecret),
			draw(facts.EventLost, "May have read a secret", facts.LabelSecret),
			draw(facts.EventInherit, "Read the work of a task with a secret", facts.LabelSecret),
			draw(facts.EventReply, "Was sent a secret", facts.LabelSecret)),
		Wrote: draw(facts.EventWrite, "Wrote", ""),
	}
}
