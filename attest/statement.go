package attest

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"

	"example.com/git-escrow/attest/raw"
)

// PredicateType names escrow's predicate, and carries the version of its format.
const PredicateType = "https://example.com/git-escrow/admission/v1"

const statementType = "https://in-toto.io/Statement/v1"

// A Predicate says what was judged, and on whose authority it landed. It holds
// no secret and no local path.
type Predicate struct {
	Repository raw.String `json:"repository"`
	Ref        raw.String `json:"ref"`
	Old        string     `json:"old"`  // empty for a new ref
	New        string     `json:"new"`  // empty for a deletion
	Type       string     `json:"type"` // of the new object
	Commits    []string   `json:"commits"`

	// Into is the branch that a pull request would be merged into. Nothing has landed there.
	Into raw.String `json:"into,omitempty"`
	// Deferred means that nobody has approved the findings: they wait for the merge.
	// The commits are then in OpenCommits, and Commits is empty, so it covers none.
	Deferred    bool     `json:"deferred,omitempty"`
	OpenCommits []string `json:"open_commits,omitempty"`

	Guarded  []Guarded `json:"guarded"`
	Findings []Finding `json:"findings"`
	Policy   string    `json:"policy"`

	Actor    Actor    `json:"actor"`
	Confined bool     `json:"confined"`
	Sandbox  string   `json:"sandbox,omitempty"` // what confined the agent: "namespaces", "landlock" or "seatbelt"
	Labels   []string `json:"labels"`

	// Approvers are only the word of the key that signs the attestation.
	Approvers []Approver `json:"approvers"`
	// Passes are the approvers' own word. Verify does not check them: that takes
	// their keys, with [Pass.VerifySignature], [Pass.Names] and [Pass.Accepts].
	Passes []Pass `json:"passes,omitempty"`
	// ReviewedAfterwards marks commits that a person looked at after they had landed.
	ReviewedAfterwards bool `json:"reviewed_afterwards"`

	Action     string    `json:"action"` // the action's digest
	Receipt    string    `json:"receipt"`
	Time       time.Time `json:"time"`
	Checkpoint string    `json:"checkpoint"` // of the log, with the admission in it
}

// Guarded is a change to a path that a finding names.
type Guarded struct {
	Path    raw.String `json:"path"`
	Commit  string     `json:"commit"` // empty if only the net change has it
	Net     bool       `json:"net"`
	OldMode string     `json:"old_mode"`
	OldBlob string     `json:"old_blob"`
	NewMode string     `json:"new_mode"`
	NewBlob string     `json:"new_blob"`
}

// Key identifies the change in a pass. It leaves out the commit, which a forge
// makes anew at each try of a merge.
func (g Guarded) Key() string {
	sum := sha256.Sum256(encodeFields([]string{
		"git-escrow/change/v1", string(g.Path), strconv.FormatBool(g.Net), g.OldMode, g.OldBlob, g.NewMode, g.NewBlob,
	}))
	return hex.EncodeToString(sum[:16])
}

// An Approver is a person whose pass was used.
type Approver struct {
	Name string `json:"name"`
	Key  string `json:"key"` // the id of the key that signed the pass
	// VouchedByForge means that they signed nothing: the forge reported their review.
	VouchedByForge bool `json:"vouched_by_forge,omitempty"`
}

type statement[P any] struct {
	Type          string    `json:"_type"`
	Subject       []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     P         `json:"predicate"`
}

type subject struct {
	Name   raw.String        `json:"name"`
	Digest map[string]string `json:"digest"`
}

func (p *Predicate) subject() subject {
	kind, ok := map[string]string{"commit": "gitCommit", "tag": "gitTag", "tree": "gitTree", "blob": "gitBlob"}[p.Type]
	if !ok {
		// A deletion vouches for no object, so its subject is the action.
		return subject{Name: p.Ref, Digest: map[string]string{"sha256": p.Action}}
	}
	return subject{Name: p.Ref, Digest: map[string]string{kind: p.New}}
}
