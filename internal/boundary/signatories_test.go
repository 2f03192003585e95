package boundary

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
)

// An approvedPush is a held push of dev's to a forge, and the keys that may attest it.
type approvedPush struct {
	t                            *testing.T
	laptop, other, first, second *attest.Key
	held                         *ledger.Record
	input                        facts.Input
}

func newApprovedPush(t *testing.T) *approvedPush {
	p := &approvedPush{t: t, laptop: attest.NewKey(), other: attest.NewKey(), first: attest.NewKey(), second: attest.NewKey()}
	p.held = &ledger.Record{
		Action:   ledger.Action{Kind: facts.KindPush, Actor: facts.Actor{Name: "dev"}, Repo: "https://forge.example/lantern", Target: topic, Content: commitID(2)},
		Decision: facts.Decision{Verdict: facts.Hold, Findings: []facts.Finding{{Rule: "privileged-job", Verdict: facts.Hold, Message: "changes", Path: "release.yml"}}},
	}
	p.input = facts.Input{
		Kind: facts.KindPush, Actor: facts.Actor{Name: "dev/agent", Agent: true},
		Update:  &facts.Update{Ref: topic, New: commitID(2), Type: "commit"},
		Changes: []facts.Change{{Path: "release.yml", Net: true, OldMode: "100644", OldBlob: commitID(10), NewMode: "100644", NewBlob: commitID(11)}},
	}
	p.held.Changes = provenance.ChangeKeys(&p.input, p.held.Findings)
	return p
}

func (p *approvedPush) pass(name string, key *attest.Key, edits ...func(*attest.Pass)) attest.Pass {
	pass := approvers.Draft(p.held, name, attest.RolePerson, time.Now(), time.Hour)
	pass.Holder = p.input.Actor.Name
	for _, edit := range edits {
		edit(&pass)
	}
	check(p.t, pass.Sign(key))
	return pass
}

func (p *approvedPush) attested(key *attest.Key, passes ...attest.Pass) *attest.Attestation {
	predicate := provenance.NewPredicate(p.held.Repo, &p.input, p.held.Findings)
	predicate.Approvers, predicate.Passes, predicate.Time = approversOf(passes), passes, time.Now()
	return &attest.Attestation{Predicate: *predicate, Key: key.Public()}
}

func (p *approvedPush) forge(settings string) *Boundary {
	trusted := fmt.Sprintf("[forge]\ntrusted_keys = [%q, %q]\n", p.laptop.Public().PEM(), p.other.Public().PEM())
	return newWorld(p.t, trusted+settings+listed("first", p.first, "")+listed("second", p.second, ""), ledger.Options{}).b
}

func (p *approvedPush) passes(b *Boundary, pusher string, earlier provenance.EarlierApprovals) bool {
	action := p.held.Action
	action.Actor.Name = pusher
	carried, err := earlier.Carry(p.t.Context(), b.Approvers(), action, &p.input, p.held.Findings)
	check(p.t, err)
	return carried.Enough(b.Approvers(), p.held.Decision)
}

// released makes an attestation what the first release wrote: names, and no passes.
func released(a *attest.Attestation) *attest.Attestation {
	a.Passes = nil
	return a
}

func TestEveryApprovalIsTheApproversOwn(t *testing.T) {
	t.Parallel()
	p := newApprovedPush(t)
	one, two := p.forge(""), p.forge("[approval.quorum]\n\"privileged-*\" = 2\n")
	notSelf := p.forge("[approval]\nself_approval = false\n")
	first, second := p.pass("first", p.first), p.pass("second", p.second)
	madeUp := []attest.Pass{p.pass("first", attest.NewKey()), p.pass("second", attest.NewKey())}
	both := func(edit func(*attest.Pass)) *attest.Attestation {
		return p.attested(p.laptop, p.pass("first", p.first, edit), p.pass("second", p.second, edit))
	}
	as := func(role string) func(*attest.Pass) { return func(pass *attest.Pass) { pass.Role = role } }
	unsigned := second
	unsigned.Signature = madeUp[1].Signature

	type all = []*attest.Attestation
	for name, c := range map[string]struct {
		attestations all
		people       int  // that they count for
		known        bool // one is surely not the pusher
	}{
		"two listed keys":              {all{p.attested(p.laptop, first, second)}, 2, true},
		"under the laptop's own names": {all{p.attested(p.laptop, p.pass("a", p.first), p.pass("b", p.second))}, 2, true},
		"beside a lesser attestation":  {all{p.attested(p.other, first), p.attested(p.laptop, first, second)}, 2, true},
		"one listed key":               {all{p.attested(p.laptop, first)}, 1, true},
		"one key under two names":      {all{p.attested(p.laptop, first, p.pass("second", p.first))}, 1, true},
		"a listed key and the laptop":  {all{p.attested(p.laptop, first, p.pass("second", p.laptop))}, 1, true},
		"a wrong signature":            {all{p.attested(p.laptop, first, unsigned)}, 1, true},
		"made-up keys":                 {all{p.attested(p.laptop, madeUp...)}, 1, false},
		"two laptops":                  {all{p.attested(p.laptop, madeUp[0]), p.attested(p.other, madeUp[1])}, 1, false},
		"signed in elsewhere":          {all{p.attested(p.laptop, p.pass("first", p.laptop, as(attest.RoleSignedIn)), p.pass("second", p.laptop, as(attest.RoleSignedIn)))}, 1, false},
		"carried elsewhere":            {all{p.attested(p.laptop, p.pass("first", p.laptop, as(attest.RoleCarried)), p.pass("second", p.laptop, as(attest.RoleCarried)))}, 1, false},
		"released, with real names":    {all{released(p.attested(p.laptop, first, second))}, 1, false},
		"released, by a listed key":    {all{released(p.attested(p.first, first, second))}, 1, true},
		"allowed by the policy":        {all{p.attested(p.laptop)}, 0, false},
		"passes for other commits":     {all{both(func(pass *attest.Pass) { pass.Content = commitID(3) })}, 0, false},
		"passes for another ref":       {all{both(func(pass *attest.Pass) { pass.Target = trunk })}, 0, false},
		"passes for another state":     {all{both(func(pass *attest.Pass) { pass.State = commitID(3) })}, 0, false},
		"passes for another project":   {all{both(func(pass *attest.Pass) { pass.Repo += "2" })}, 0, false},
		"passes for other findings":    {all{both(func(pass *attest.Pass) { pass.Findings = nil })}, 0, false},
	} {
		for how, earlier := range map[string]provenance.EarlierApprovals{"arriving": {Arriving: c.attestations}, "standing": {Standing: c.attestations}} {
			got := []bool{p.passes(one, "dev", earlier), p.passes(two, "dev", earlier), p.passes(notSelf, "dev", earlier)}
			if want := []bool{c.people >= 1, c.people >= 2, c.known}; !slices.Equal(got, want) {
				t.Errorf("%s, %s: for a quorum of one, of two, and without self-approval it passes %v, want %v", name, how, got, want)
			}
		}
	}

	expired := both(func(pass *attest.Pass) { pass.NotAfter = time.Now().UnixMilli() })
	otherBytes := both(func(pass *attest.Pass) { pass.Changes = nil })
	posingAsReview := p.attested(p.laptop, first, second)
	posingAsReview.ReviewedAfterwards = true
	for name, earlier := range map[string]provenance.EarlierApprovals{
		"expired passes": {Arriving: all{expired}}, "other bytes": {Standing: all{otherBytes}}, "an approval posing as a review": {Standing: all{posingAsReview}},
	} {
		if p.passes(one, "dev", earlier) {
			t.Errorf("%s counted", name)
		}
	}

	honest := provenance.EarlierApprovals{Arriving: all{p.attested(p.laptop, first, second)}}
	check(t, two.Revoke(t.Context(), ledger.AKey, p.second.Public().ID(), "admin"))
	if p.passes(two, "dev", honest) {
		t.Error("a revoked key counted")
	}
}

func TestAForgeKeepsItsApproversToTheirScopes(t *testing.T) {
	t.Parallel()
	p, third := newApprovedPush(t), attest.NewKey()
	earlier := provenance.EarlierApprovals{Arriving: []*attest.Attestation{p.attested(p.laptop, p.pass("third", third))}}
	for scope, want := range map[string]bool{
		`rules = ["privileged-*"]`: true, `rules = ["new-tag"]`: false, `refs = ["refs/tags/*"]`: false, `repos = ["https://other.example/*"]`: false,
	} {
		if got := p.passes(p.forge(listed("third", third, scope)), "dev", earlier); got != want {
			t.Errorf("with %s it passes: %v", scope, got)
		}
	}
}

func TestAnApproverMayMergeWhatSomeoneElseProposed(t *testing.T) {
	t.Parallel()
	p := newApprovedPush(t)
	b := p.forge("[approval]\nself_approval = false\n")
	standing := func(key *attest.Key, passes ...attest.Pass) provenance.EarlierApprovals {
		return provenance.EarlierApprovals{Standing: []*attest.Attestation{p.attested(key, passes...)}}
	}
	first := p.pass("first", p.first)
	if !p.passes(b, "first", standing(b.keys.Current, first)) {
		t.Error("the approver's merge cancelled the approval")
	}
	// Only the forge's own attestation shows who proposed the change.
	if p.passes(b, "first", standing(p.laptop, first)) || p.passes(b, "first", provenance.EarlierApprovals{Arriving: standing(p.laptop, first).Standing}) {
		t.Error("a laptop let its owner approve their own push")
	}
	if p.passes(b, "dev", standing(b.keys.Current, p.pass("first", p.first, func(pass *attest.Pass) { pass.Holder = "First" }))) {
		t.Error("a proposer's own approval counted at someone else's merge")
	}
}

// A hold from before passes named their changes is approved with none.
func TestAForgeKnowsWhatItsOwnPassesWereFor(t *testing.T) {
	t.Parallel()
	p := newApprovedPush(t)
	b := p.forge("")
	p.held.Changes = nil
	for key, want := range map[*attest.Key]bool{b.keys.Current: true, p.laptop: false} {
		a := p.attested(key, p.pass("first", p.first))
		if a.Action = p.held.Digest(); p.passes(b, "dev", provenance.EarlierApprovals{Standing: []*attest.Attestation{a}}) != want {
			t.Errorf("it should count: %v", want)
		}
	}
}

// What a forge carried once stands for the next merge, though its change is now
// the sum of several that were approved.
func TestACarriedApprovalStandsWhileItsKeyIsListed(t *testing.T) {
	t.Parallel()
	p := newApprovedPush(t)
	b := p.forge("[approval.quorum]\n\"*\" = 2\n")
	carried := func(pass *attest.Pass) { pass.Role = attest.RoleCarried }
	earlier := func(pass *attest.Pass) { pass.Changes, pass.Content = []string{"another"}, commitID(9) }
	a := p.attested(b.keys.Current, p.pass("first", b.keys.Current, carried), p.pass("second", b.keys.Current, carried))
	found := provenance.EarlierApprovals{Standing: []*attest.Attestation{a}}
	if p.passes(b, "dev", found) {
		t.Error("the forge's key counted for people whose passes it lacks")
	}
	a.Passes = append(a.Passes, p.pass("first", p.first, earlier), p.pass("second", p.second, earlier))
	if !p.passes(b, "dev", found) {
		t.Error("the approval is asked for again")
	}
	check(t, b.Revoke(t.Context(), ledger.AKey, p.first.Public().ID(), "admin"))
	if p.passes(b, "dev", found) {
		t.Error("a revoked key counted")
	}
}

// The frozen attestations are never changed. The first has no passes.
func TestFrozenAttestationsCountForWhoSigned(t *testing.T) {
	t.Parallel()
	const dir = "testdata/attestations/"
	read := func(name string) []byte {
		file, err := os.ReadFile(dir + name)
		check(t, err)
		return file
	}
	settings := fmt.Sprintf("[forge]\ntrusted_keys = [%q]\n", read("laptop.pub"))
	for _, name := range []string{"first", "second"} {
		settings += fmt.Sprintf("[[approval.approvers]]\nname = %q\nkey = %q\n", name, read(name+".pub"))
	}
	b := newWorld(t, settings, ledger.Options{}).b
	keys, err := b.Approvers().TrustedAtForge(t.Context())
	check(t, err)
	for file, want := range map[string]string{"names-only.json": "key:" + keys[0].ID()[:8], "with-passes.json": "first second"} {
		a, err := attest.VerifyWith(read(file), keys...)
		check(t, err)
		people, err := b.Approvers().Signatories(t.Context(), a, ledger.Action{Actor: facts.Actor{Name: "dev"}}, false)
		check(t, err)
		var names []string
		for _, person := range approvers.Accepting(people, a.Findings[0].Rule, a.Findings...) {
			names = append(names, person.Name)
		}
		if got := strings.Join(names, " "); got != want || len(a.Approvers) != 2 {
			t.Errorf("%s names %v, and counts for %q, want %q", file, a.Approvers, got, want)
		}
	}
}
