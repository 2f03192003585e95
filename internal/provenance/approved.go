package provenance

import (
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// A state is what a path holds. The zero state is its absence.
type state struct{ mode, blob string }

// A step takes a path from one state to another.
type step struct {
	from, to state
	by       *attest.Attestation // nil for a change that needs no approval
}

func stepOf(c facts.Change) step {
	return step{from: state{c.OldMode, c.OldBlob}, to: state{c.NewMode, c.NewBlob}}
}

// approvals holds what people approved, by path. Approving an edit with its
// revert lets both into history, and does not let the edit stay.
type approvals struct {
	passing map[text.Raw][]step // may be in history
	lasting map[text.Raw][]step // may be the outcome
}

func newApprovals(attestations []*attest.Attestation) approvals {
	all := approvals{passing: map[text.Raw][]step{}, lasting: map[text.Raw][]step{}}
	for _, a := range attestations {
		if len(a.Approvers) == 0 {
			continue
		}
		outcomes := map[text.Raw]state{}
		for _, g := range a.Guarded {
			if g.Net {
				outcomes[g.Path] = state{g.NewMode, g.NewBlob}
			}
		}
		for _, g := range a.Guarded {
			s := step{state{g.OldMode, g.OldBlob}, state{g.NewMode, g.NewBlob}, a}
			all.passing[g.Path] = append(all.passing[g.Path], s)
			if a.ReviewedAfterwards { // each of its commits had landed, and was looked at as such
				all.lasting[g.Path] = append(all.lasting[g.Path], s)
			}
			if outcome, ok := outcomes[g.Path]; ok {
				all.lasting[g.Path] = append(all.lasting[g.Path], step{s.from, outcome, a})
			}
		}
	}
	return all
}

// route finds steps that together do what wanted does, and returns the
// attestations behind them. The earlier state matters: an approved version does
// not approve going back to it from a later one.
func route(steps []step, wanted step) (by []*attest.Attestation, ok bool) {
	leaving := map[state][]step{}
	for _, s := range steps {
		leaving[s.from] = append(leaving[s.from], s)
	}
	reached := map[state][]*attest.Attestation{wanted.from: nil}
	for queue := []state{wanted.from}; len(queue) > 0; queue = queue[1:] {
		for _, s := range leaving[queue[0]] {
			if _, seen := reached[s.to]; seen {
				continue
			}
			if by = reached[s.from]; s.by != nil {
				by = append(slices.Clone(by), s.by)
			}
			if s.to == wanted.to {
				return by, true
			}
			reached[s.to], queue = by, append(queue, s.to)
		}
	}
	return nil, false
}

// A place is a path in one commit, or with no commit in the net change.
type place struct {
	path   text.Raw
	commit string
}

func placesOf(changes []facts.Change) map[place]facts.Change {
	places := make(map[place]facts.Change, len(changes))
	for _, c := range changes {
		if places[place{c.Path, c.Commit}] = c; c.Net {
			places[place{c.Path, ""}] = c
		}
	}
	return places
}

// approvalsBehind returns, for each finding, the attestations in which people approved
// its change blob for blob, and saw what that rule had against it. Where there
// are none, its entry is empty.
func approvalsBehind(changes []facts.Change, findings []facts.Finding, attestations []*attest.Attestation, saw sawFinding) [][]*attest.Attestation {
	approved, places := newApprovals(attestations), placesOf(changes)
	behind := make([][]*attest.Attestation, len(findings))
	for i, f := range findings {
		c, ok := places[place{f.Path, f.Commit}]
		if !ok {
			continue
		}
		by, ok := route(approved.passing[c.Path], stepOf(c))
		if net, changed := places[place{f.Path, ""}]; changed && (ok || c.Net) {
			var more []*attest.Attestation
			more, ok = route(approved.lasting[c.Path], stepOf(net))
			by = slices.Concat(by, more)
		}
		if ok && slices.ContainsFunc(by, func(a *attest.Attestation) bool { return saw(a, f) }) {
			behind[i] = by
		}
	}
	return behind
}

// A sawFinding reports whether an approval's people were shown a finding.
type sawFinding func(*attest.Attestation, facts.Finding) bool

func hasRule(a *attest.Attestation, f facts.Finding) bool {
	return slices.ContainsFunc(a.Findings, func(shown facts.Finding) bool { return shown.Governing() == f.Governing() })
}
