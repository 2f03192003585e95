package provenance

import (
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// A history is a range of commits with what is attested of it.
type history struct {
	approvals
	commits  []facts.Commit
	places   map[place]facts.Change
	byPath   map[text.Raw][]facts.Change
	flagged  map[place]bool
	judged   map[string][]*attest.Attestation // by commit
	outcomes map[text.Raw]explanation

	signedOnly bool // that a gate judged a commit says nothing of its changes
}

type explanation struct {
	by []*attest.Attestation
	ok bool
}

// unattested returns the findings on a range that no attestation answers, and
// the attestations that answer the others.
func unattested(in *facts.Input, findings []facts.Finding, attestations []*attest.Attestation, signedOnly bool) (open []facts.Finding, used []*attest.Attestation) {
	h := &history{
		approvals: newApprovals(attestations), commits: in.Commits, places: placesOf(in.Changes),
		byPath: map[text.Raw][]facts.Change{}, flagged: map[place]bool{}, judged: map[string][]*attest.Attestation{},
		outcomes: map[text.Raw]explanation{}, signedOnly: signedOnly,
	}
	for _, c := range in.Changes {
		if c.Commit != "" {
			h.byPath[c.Path] = append(h.byPath[c.Path], c)
		}
	}
	for _, f := range findings {
		h.flagged[place{f.Path, f.Commit}] = true
	}
	for _, a := range attestations {
		for _, commit := range a.Commits {
			h.judged[commit] = append(h.judged[commit], a)
		}
	}
	open = []facts.Finding{}
	for _, f := range findings {
		by, ok := h.answer(f)
		if !ok {
			open = append(open, f)
			continue
		}
		for _, a := range by {
			if !slices.Contains(used, a) {
				used = append(used, a)
			}
		}
	}
	return open, used
}

func (h *history) answer(f facts.Finding) (by []*attest.Attestation, ok bool) {
	c, isChange := h.places[place{f.Path, f.Commit}]
	if by = h.judged[f.Commit]; f.Commit != "" && (len(by) == 0 || h.signedOnly && isChange) {
		if !isChange {
			return nil, false
		} else if by, ok = route(h.passing[c.Path], stepOf(c)); !ok {
			return nil, false
		}
	}
	// The policy names the commit, and not the net change as well, where both have a finding.
	if net, changed := h.places[place{f.Path, ""}]; changed {
		outcome, known := h.outcomes[f.Path]
		if !known {
			outcome.by, outcome.ok = h.explainOutcome(net)
			h.outcomes[f.Path] = outcome
		}
		by = slices.Concat(by, outcome.by)
		return by, outcome.ok && (len(by) > 0 || !h.signedOnly)
	} else if f.Commit == "" {
		return h.sameRule(f.Governing())
	}
	return by, true
}

// explainOutcome reports whether approved changes and harmless ones lead to a
// path's net change. A merge can put back an old file without a change of its
// own, and then none do.
func (h *history) explainOutcome(net facts.Change) (by []*attest.Attestation, ok bool) {
	steps := slices.Clone(h.lasting[net.Path])
	for _, c := range h.byPath[net.Path] {
		s := stepOf(c)
		// It was admitted by a policy that had nothing against it.
		if i := slices.IndexFunc(h.judged[c.Commit], func(a *attest.Attestation) bool { return !guards(a, c.Path) }); i >= 0 && !h.signedOnly {
			s.by = h.judged[c.Commit][i]
		} else if h.flagged[place{c.Path, c.Commit}] {
			continue
		}
		steps = append(steps, s)
	}
	if by, ok = route(steps, stepOf(net)); !ok {
		return nil, false
	}
	outcome, latest := stepOf(net).to, h.latest(net.Path)
	for _, c := range latest {
		last := stepOf(c).to
		_, approved := route(h.lasting[c.Path], step{from: last, to: outcome})
		seenTogether := slices.ContainsFunc(h.lasting[c.Path], func(s step) bool { return s.to == outcome && slices.Contains(h.judged[c.Commit], s.by) })
		if last == outcome || approved || seenTogether {
			return by, true
		}
	}
	return by, len(latest) == 0
}

// latest returns the changes to a path that no later commit builds on with another.
func (h *history) latest(path text.Raw) (changes []facts.Change) {
	superseded := map[string]bool{}
	for _, commit := range slices.Backward(h.commits) {
		c, changed := h.places[place{path, commit.ID}]
		if changed && !superseded[commit.ID] {
			changes = append(changes, c)
		}
		if changed || superseded[commit.ID] {
			for _, parent := range commit.Parents {
				superseded[parent] = true
			}
		}
	}
	return changes
}

// sameRule answers a finding on the range as a whole, which has no bytes to
// compare, with an approval of that rule's finding on commits of the range.
func (h *history) sameRule(rule string) ([]*attest.Attestation, bool) {
	for _, commit := range h.commits {
		for _, a := range h.judged[commit.ID] {
			if hasRule(a, facts.Finding{Rule: rule}) {
				return []*attest.Attestation{a}, true
			}
		}
	}
	return nil, false
}

func guards(a *attest.Attestation, path text.Raw) bool {
	return slices.ContainsFunc(a.Guarded, func(g attest.Guarded) bool { return g.Path == path })
}
