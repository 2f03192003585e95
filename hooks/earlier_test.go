package hooks

import (
	"testing"

	"example.com/git-escrow/attest"
)

func TestAPassIsSpentWhateverAttestationCarriesIt(t *testing.T) {
	carrying := func(receipt, nonce string) *attest.Attestation {
		return &attest.Attestation{Predicate: attest.Predicate{Receipt: receipt, Passes: []attest.Pass{{Nonce: nonce}}}}
	}
	if !sameApproval(carrying("one", "a"), carrying("two", "a")) {
		t.Error("a pass that is wrapped anew counts as a new approval")
	}
	if sameApproval(carrying("one", "a"), carrying("two", "b")) {
		t.Error("a new approval counts as spent")
	}
}
