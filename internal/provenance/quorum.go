package provenance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// A Quorum reads attestations under a trust file. It takes no gate's word for what was
// approved: only what enough people signed is left, in whichever attestations their passes are.
type Quorum struct {
	trust    *approvers.Trust
	byChange map[string][]approvers.Endorsement
	byUpdate map[update][]approvers.Endorsement
}

type update struct {
	ref text.Raw
	new string
}

// Under forgets the attestations that are outside their gate's term, and checks the passes
// in the rest. If there are urls, a pass must name one of those repositories.
func (e *Evidence) Under(trust *approvers.Trust, urls []string) *Quorum {
	e.keep(trust.Counts)
	q := &Quorum{trust: trust, byChange: map[string][]approvers.Endorsement{}, byUpdate: map[update][]approvers.Endorsement{}}
	for _, a := range e.Attestations {
		for _, signed := range trust.Endorsements(a) {
			if len(urls) > 0 && !isOneOf(signed.Pass.Repo, urls) {
				continue
			}
			for _, key := range signed.Pass.Changes {
				q.byChange[key] = append(q.byChange[key], signed)
			}
			u := update{signed.Pass.Target, signed.Pass.Content}
			q.byUpdate[u] = append(q.byUpdate[u], signed)
		}
	}
	return q
}

func people(all []approvers.Endorsement, counts func(approvers.Endorsement) bool) []approvers.Endorsement {
	return approvers.People(slices.DeleteFunc(slices.Clone(all), func(e approvers.Endorsement) bool { return !counts(e) }))
}

func sawItLanded(e approvers.Endorsement) bool { return e.Pass.Holder == attest.LandedHolder }

// forTag returns the people who signed for a tag.
func (q *Quorum) forTag(t Tag) []approvers.Endorsement {
	return people(q.byUpdate[update{text.Raw(t.Ref), t.ID}], approvers.Endorsement.ApprovesTag)
}

// starts reports whether checks may start at a tag. That accepts all before it,
// so it takes the highest quorum, of people who approve every rule.
func (q *Quorum) starts(t Tag) bool {
	signed := people(q.byUpdate[update{text.Raw(t.Ref), t.ID}], func(e approvers.Endorsement) bool { return sawItLanded(e) && e.Approves(facts.AnyRule) })
	return len(signed) >= max(q.trust.Quorum(facts.AnyRule), q.trust.TagQuorum())
}

// unattested is the function of that name, with each rule's quorum.
func (q *Quorum) unattested(in *facts.Input, findings []facts.Finding, attestations []*attest.Attestation) (open []facts.Finding, used []*attest.Attestation) {
	byRule, isOpen := map[string][]facts.Finding{}, map[facts.Finding]bool{}
	for _, f := range findings {
		byRule[f.Governing()] = append(byRule[f.Governing()], f)
	}
	for _, rule := range slices.Sorted(maps.Keys(byRule)) {
		var parts []*attest.Attestation
		behind := map[*attest.Attestation][]*attest.Attestation{}
		for _, a := range attestations {
			if part, sources := q.signedPart(a, rule, in.Commits); len(sources) > 0 {
				parts, behind[part] = append(parts, part), append(sources, a)
			}
		}
		left, answers := unattested(in, byRule[rule], parts, true)
		for _, f := range left {
			isOpen[f] = true
		}
		for _, part := range answers {
			for _, a := range behind[part] {
				if !slices.Contains(used, a) {
					used = append(used, a)
				}
			}
		}
	}
	return slices.DeleteFunc(append([]facts.Finding{}, findings...), func(f facts.Finding) bool { return !isOpen[f] }), used
}

// signedPart returns as much of an attestation as a rule's quorum has signed, and where their passes are.
func (q *Quorum) signedPart(a *attest.Attestation, rule string, commits []facts.Commit) (part *attest.Attestation, sources []*attest.Attestation) {
	part = &attest.Attestation{Predicate: attest.Predicate{ReviewedAfterwards: a.ReviewedAfterwards}}
	enough := func(candidates []approvers.Endorsement, fits func(*attest.Pass) bool) bool {
		signed := people(candidates, func(e approvers.Endorsement) bool {
			return e.Approves(rule) && (sawItLanded(e) || !a.ReviewedAfterwards) && fits(e.Pass)
		})
		if len(signed) < q.trust.Quorum(rule) {
			return false
		}
		for _, e := range signed {
			sources, part.Approvers = append(sources, e.In), append(part.Approvers, attest.Approver{Name: e.Name})
		}
		return true
	}
	keys, quorate := map[text.Raw][]string{}, map[text.Raw]bool{}
	for _, g := range a.Guarded {
		keys[g.Path] = append(keys[g.Path], g.Key())
	}
	for _, path := range slices.Sorted(maps.Keys(keys)) {
		// One pass must have all of a path's changes, or a gate could join those of different approvals.
		quorate[path] = enough(q.byChange[keys[path][0]], func(p *attest.Pass) bool {
			return !slices.ContainsFunc(keys[path], func(key string) bool { return !slices.Contains(p.Changes, key) })
		})
	}
	part.Guarded = slices.DeleteFunc(slices.Clone(a.Guarded), func(g attest.Guarded) bool { return !quorate[g.Path] })
	for _, f := range a.Findings {
		if f.Governing() == rule && len(part.Findings) == 0 && enough(q.byUpdate[update{a.Ref, a.New}], func(p *attest.Pass) bool {
			return p.State == a.Old && slices.Contains(p.Findings, f.Key())
		}) {
			// Nobody signs the list of commits, but they do sign its two ends.
			reached, before := ancestors(commits, a.New), ancestors(commits, a.Old)
			part.Findings = []facts.Finding{f}
			part.Commits = slices.DeleteFunc(slices.Clone(a.Commits), func(id string) bool { return !reached[id] || before[id] })
		}
	}
	return part, sources
}

// ancestors returns tip, and what it reaches among commits, which have parents first.
func ancestors(commits []facts.Commit, tip string) map[string]bool {
	reached := map[string]bool{tip: true}
	for _, commit := range slices.Backward(commits) {
		for _, parent := range commit.Parents {
			reached[parent] = reached[parent] || reached[commit.ID]
		}
	}
	return reached
}

// demands says what the rules of some findings take.
func (q *Quorum) demands(findings []facts.Finding) string {
	var each []string
	for _, f := range findings {
		if one := fmt.Sprintf("%s for %s", text.Count(q.trust.Quorum(f.Governing()), "approver"), text.Line(f.Governing())); !slices.Contains(each, one) {
			each = append(each, one)
		}
	}
	return "the trust file takes the signatures of " + strings.Join(each, ", and of ")
}

func namesOf(signed []approvers.Endorsement) (names []string) {
	for _, e := range signed {
		names = append(names, e.Name)
	}
	return names
}
