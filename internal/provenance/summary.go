package provenance

import (
	"encoding/json"
	"strings"
	"time"
)

// What a passing check can claim. A SLSA source level depends on the forge's own
// controls, of which a check of history knows nothing, so none is claimed.
const (
	ClaimCovered = "ORG_SOURCE_ESCROW_COVERED" // every commit of the range is attested
	ClaimGuarded = "ORG_SOURCE_ESCROW_GUARDED" // every guarded change of the range is
	ClaimTag     = "ORG_SOURCE_ESCROW_TAG"     // the tag is
)

const verifierID = "https://example.com/git-escrow"

// A Summary is the outcome of a check, for those who do not repeat it.
type Summary struct {
	Repository string // a URL without credentials
	Base, Tip  string // commits
	Ref        string // the tag that was checked, if any
	Policy     string // the policy's digest, if one was used
	Passed     bool
	Claims     []string
	Time       time.Time
}

// Statement returns the summary as a SLSA verification summary: an in-toto
// statement, which whoever ran the check can sign.
func (s Summary) Statement() ([]byte, error) {
	type object = map[string]any
	annotations, policy := object{}, object{"uri": verifierID + "/policy"}
	if s.Ref != "" {
		annotations["sourceRefs"] = []string{s.Ref}
	}
	if s.Base != "" {
		annotations["since"] = s.Base
	}
	if s.Policy != "" {
		policy["digest"] = object{"sha256": s.Policy}
	}
	result, levels := "FAILED", []string{"FAILED"}
	if s.Passed {
		result, levels = "PASSED", s.Claims
	}
	resource := s.Repository
	if strings.Contains(resource, "://") {
		resource = "git+" + resource
	}
	return json.MarshalIndent(object{
		"_type":         "https://in-toto.io/Statement/v1",
		"subject":       []object{{"uri": s.Repository, "digest": object{"gitCommit": s.Tip}, "annotations": annotations}},
		"predicateType": "https://slsa.dev/verification_summary/v1",
		"predicate": object{
			"verifier": object{"id": verifierID}, "timeVerified": s.Time.UTC().Format(time.RFC3339),
			"resourceUri": resource, "policy": policy, "verificationResult": result, "verifiedLevels": levels,
		},
	}, "", "  ")
}
