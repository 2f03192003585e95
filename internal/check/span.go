package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
)

// A Span is the commits that Tip has and Base lacks. An empty Base means all of history.
type Span struct {
	Base, Tip string
	// Name says what was chosen, for a person who gave no range.
	Name string

	unpushed bool
}

// Span reads BASE..TIP, where a missing side is HEAD, or a lone TIP with all its
// history. The empty string means what the current branch would push.
func (r *Repository) Span(ctx context.Context, written string) (s Span, err error) {
	if written == "" {
		return r.pending(ctx)
	}
	base, tip, isRange := strings.Cut(strings.Replace(written, "...", "..", 1), "..")
	if !isRange {
		s.Tip, err = r.commit(ctx, written)
		return s, err
	}
	if s.Base, err = r.commit(ctx, cmp.Or(base, "HEAD")); err != nil {
		if from, _, counts := strings.Cut(base, "~"); counts {
			if _, missing := r.commit(ctx, from); missing == nil {
				return s, fmt.Errorf("the history does not reach back to %q; to judge all of it, give %q alone", base, cmp.Or(tip, "HEAD"))
			}
		}
		return s, err
	}
	s.Tip, err = r.commit(ctx, cmp.Or(tip, "HEAD"))
	return s, err
}

func (r *Repository) commit(ctx context.Context, revision string) (string, error) {
	id, err := r.repo.Resolve(ctx, revision)
	if err != nil {
		return "", fmt.Errorf("%w; give a range such as main..HEAD", err)
	}
	if id, err = r.repo.Resolve(ctx, id+"^{commit}"); err != nil {
		return "", fmt.Errorf("%q is not a commit; give a range such as main..HEAD", revision)
	}
	return id, nil
}

func (r *Repository) pending(ctx context.Context) (Span, error) {
	tip, err := r.repo.Resolve(ctx, "HEAD")
	if err != nil {
		return Span{}, errors.New("the current branch has no commit yet; make one, or give a range")
	}
	switch {
	case r.remote != "":
		base := cmp.Or(r.real[r.branch], r.real[r.defaultRef])
		return Span{Base: base, Tip: tip, Name: "what " + r.remote + " lacks", unpushed: true}, nil
	case r.defaultRef != "" && r.defaultRef != r.branch:
		return Span{Base: r.real[r.defaultRef], Tip: tip, Name: "what " + strings.TrimPrefix(r.defaultRef, "refs/heads/") + " lacks"}, nil
	}
	return Span{Tip: tip, Name: "the whole history"}, nil
}
