package facts

import "example.com/git-escrow/attest"

// An attestation holds these types, so the public package defines them.
type (
	Actor   = attest.Actor
	Finding = attest.Finding
	Verdict = attest.Verdict
)

// The constants of those types.
const (
	Allow   = attest.Allow
	Hold    = attest.Hold
	Deny    = attest.Deny
	AnyRule = attest.AnyRule
	AtPush  = attest.AtPush
	AtMerge = attest.AtMerge
)

// A Decision is the outcome of one evaluation. The strictest finding decides.
type Decision struct {
	Verdict  Verdict   `json:"verdict"`
	Findings []Finding `json:"findings"`
}
