package review

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
)

var errNotAsShown = errors.New("nothing was approved, since this has changed after the page was shown; here it is as it stands now")

// fillDecision says what the viewer can do about a selection. It only spares them a
// refusal: the boundary checks each approval by itself.
func (s *Server) fillDecision(v *request, view *actionView, chosen *selection) (err error) {
	r := chosen.subject
	waits := !slices.ContainsFunc(chosen.records, func(r *ledger.Record) bool { return !queue.Waits(r) })
	whole := !slices.ContainsFunc(view.Members, func(m *member) bool { return m.Broken != "" })
	view.Approvable, view.Unsigned = waits && whole && v.viewer.issuer != nil, waits && v.viewer.issuer == nil
	view.Discardable = !slices.ContainsFunc(chosen.records, func(r *ledger.Record) bool { return r.State == ledger.Released || r.State == ledger.Discarded })
	view.WholeTask = r.Task != "" && r.Group == r.Task
	if waits {
		view.Approvers = s.b.Approvers().Eligible(r)
		for _, other := range chosen.records {
			if name := s.b.AllowableDestination(other); name != "" && !slices.Contains(view.Destinations, name) {
				view.Destinations = append(view.Destinations, name)
			}
		}
	}
	for _, m := range view.Members {
		m.Trimmable = view.Approvable && s.b.CanLeaveOut(m.Record) && max(m.FileCount, m.CommitCount) > 1 && (m.Ref() == "" || m.Update.Type == "commit")
		view.Trimmable = view.Trimmable || m.Trimmable
	}
	if can, err := queue.CanAdd(v.Context(), s.b, v.viewer.Name, r); can || err != nil {
		return err
	}
	view.Next, err = queue.Next(v.Context(), s.b, v.viewer.Name, chosen.records)
	return err
}

// decide carries out a form about a selection, and goes to the page that act names, or else to what became of it.
func (s *Server) decide(v *request, act func(context.Context, *selection) (page string, err error)) error {
	chosen, err := s.selectionOf(v, v.PostFormValue("id"))
	if err != nil {
		return err
	}
	// A closed tab must not cut a release short.
	page, problem := act(context.WithoutCancel(v.Context()), chosen)
	switch {
	case problem != nil:
		if chosen, err = s.selectionOf(v, chosen.ids()); err != nil {
			return err
		}
		// What has landed before the problem needs no more deciding.
		if open := slices.DeleteFunc(slices.Clone(chosen.records), func(r *ledger.Record) bool { return !r.IsOpen() }); len(open) > 0 && len(open) < len(chosen.records) {
			chosen = &selection{open[0], open}
		}
		return s.showActions(v, chosen, problem)
	case page != "":
	case len(boundary.Units(chosen.records)) > 1:
		page = chosen.subject.Task
	default:
		page = chosen.subject.ID
	}
	return v.goTo(v.viewer.Base + page)
}

// checkShown refuses a form that is not about the selection as it stands, or whose sender cannot sign.
func (s *Server) checkShown(ctx context.Context, v *request, chosen *selection) error {
	switch {
	case v.viewer.issuer == nil:
		return errors.New("nothing was approved, since there is no key of yours here to sign with")
	case v.PostFormValue("shown") != boundary.Shown(chosen.records):
		return errNotAsShown
	case s.Local: // no signal tells this process of an edit, and today's policy must judge
		return s.b.Reload(ctx)
	}
	return nil
}

func reasonOf(v *request) string { return strings.Join(strings.Fields(v.PostFormValue("reason")), " ") }

func (s *Server) approve(v *request) error {
	return s.decide(v, func(ctx context.Context, chosen *selection) (string, error) {
		if err := s.checkShown(ctx, v, chosen); err != nil {
			return "", err
		} else if slices.ContainsFunc(chosen.records, func(r *ledger.Record) bool { return v.PostForm.Has("file-"+r.ID) || v.PostForm.Has("commit-"+r.ID) }) {
			return "", errors.New("nothing was approved, since you had marked parts to leave out; mark them again and leave them out, or approve it whole")
		}
		by := *v.viewer.issuer
		by.Reason = reasonOf(v)
		outcome, err := s.b.ApproveInTurn(ctx, chosen.records, by)
		if len(outcome) == 0 && errors.Is(err, boundary.ErrNewFindings) {
			err = errNotAsShown
		} else if v.PostForm.Has("allow-destination") {
			err = errors.Join(err, s.b.AllowDestinations(ctx, outcome, by.Name))
		}
		return "", err
	})
}

func (s *Server) discard(v *request) error {
	return s.decide(v, func(ctx context.Context, chosen *selection) (string, error) {
		if r := chosen.subject; r.Task != "" && r.Group == r.Task { // all of an atomic task goes
			all, err := s.b.Ledger().Records(ctx, ledger.Filter{Group: r.Group})
			if err = errors.Join(err, s.checkScope(v, all...)); err != nil {
				return "", err
			}
		}
		return "", s.b.DiscardAll(ctx, chosen.records, v.viewer.Name, reasonOf(v))
	})
}

func (s *Server) note(v *request) error {
	return s.decide(v, func(ctx context.Context, chosen *selection) (string, error) {
		return chosen.subject.Task, s.b.Note(ctx, chosen.subject.ID, v.viewer.Name, reasonOf(v))
	})
}

// leaveOut has each action of the page proposed anew without the files and commits that were ticked in it.
// A field is named after the action, and the value of a file is its paths, escaped, with spaces between.
func (s *Server) leaveOut(v *request) error {
	return s.decide(v, func(ctx context.Context, chosen *selection) (page string, err error) {
		if err := s.checkShown(ctx, v, chosen); err != nil {
			return "", err
		}
		for _, r := range chosen.records {
			parts := boundary.Parts{Commits: v.PostForm["commit-"+r.ID]}
			for _, escaped := range strings.Fields(strings.Join(v.PostForm["file-"+r.ID], " ")) {
				name, err := url.QueryUnescape(escaped)
				if parts.Paths = append(parts.Paths, name); err != nil {
					return "", err
				}
			}
			if len(parts.Paths)+len(parts.Commits) == 0 {
				continue
			}
			rest, err := s.b.LeaveOut(ctx, r, parts, v.viewer.Name)
			if err != nil {
				return "", err
			} else if page = rest.ID; len(chosen.records) > 1 {
				page = r.Task
			}
		}
		if page == "" {
			return "", errors.New("nothing was left out, since no file or commit is ticked")
		}
		return page, nil
	})
}
