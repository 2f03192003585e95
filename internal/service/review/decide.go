package review

import (
	"context"
	"errors"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

var errNotAsShown = errors.New("nothing was approved, since this has changed after the page was shown; here it is as it stands now")

// fillDecision says what the viewer can do about a unit. It only spares them a
// refusal: the boundary checks each approval by itself.
func (s *Server) fillDecision(v *request, view *actionView, unit []*ledger.Record) error {
	ctx, r := v.Context(), view.Subject.Record
	waits := r.IsOpen() && r.State != ledger.Admitted && r.Error == "" && r.Verdict != facts.Deny
	whole := !slices.ContainsFunc(view.Members, func(m *member) bool { return m.Broken != "" })
	view.Approvable, view.Unsigned = waits && whole && v.viewer.issuer != nil, waits && v.viewer.issuer == nil
	view.Discardable = r.State != ledger.Released && r.State != ledger.Discarded
	if waits {
		view.Approvers = s.b.Approvers().Eligible(r)
		for _, other := range unit {
			if name := s.b.AllowableDestination(other); name != "" && !slices.Contains(view.Destinations, name) {
				view.Destinations = append(view.Destinations, name)
			}
		}
		passes, err := s.b.Ledger().Passes(ctx, r.Digest())
		if err != nil {
			return err
		}
		for _, p := range passes {
			good := p.UsedBy == "" && !p.Revoked && p.Attempt == r.ID && p.After == r.Receipt && s.b.Ledger().Now().Before(p.Expiry())
			if good && p.Role != attest.RolePolicy && !slices.Contains(view.Passes, p.Issuer) {
				view.Passes = append(view.Passes, p.Issuer)
			}
		}
	}
	if !r.IsOpen() || len(view.Passes) > 0 {
		held, err := s.b.Ledger().Records(ctx, ledger.Filter{States: []ledger.State{ledger.Held}, Newest: true, Limit: 2})
		if i := slices.IndexFunc(held, func(other *ledger.Record) bool { return other.ID != r.ID }); i >= 0 {
			view.Next = held[i]
		}
		return err
	}
	return nil
}

// decide carries out a form about a unit, and shows what became of it.
func (s *Server) decide(v *request, act func(context.Context, *ledger.Record, []*ledger.Record) error) error {
	r, unit, err := s.unitOf(v, v.PostFormValue("id"))
	if err != nil {
		return err
	}
	// A closed tab must not cut a release short.
	if err := act(context.WithoutCancel(v.Context()), r, unit); err != nil {
		return s.showAction(v, r.ID, err)
	}
	return v.goTo(v.viewer.Base + r.ID)
}

func (s *Server) approve(v *request) error {
	return s.decide(v, func(ctx context.Context, _ *ledger.Record, unit []*ledger.Record) (err error) {
		switch {
		case v.viewer.issuer == nil:
			return errors.New("nothing was approved, since there is no key of yours here to sign with")
		case v.PostFormValue("shown") != boundary.Shown(unit):
			return errNotAsShown
		case s.Local: // no signal tells this process of an edit, and today's policy must judge
			err = s.b.Reload(ctx)
		}
		if err == nil {
			unit, err = s.b.Approve(ctx, unit, *v.viewer.issuer)
		}
		if errors.Is(err, boundary.ErrNewFindings) {
			return errNotAsShown
		} else if err != nil || !v.PostForm.Has("allow-destination") {
			return err
		}
		return s.b.AllowDestinations(ctx, unit, v.viewer.Name)
	})
}

func (s *Server) discard(v *request) error {
	return s.decide(v, func(ctx context.Context, r *ledger.Record, _ []*ledger.Record) error {
		return s.b.Discard(ctx, r.ID, v.viewer.Name, strings.Join(strings.Fields(v.PostFormValue("reason")), " "))
	})
}
