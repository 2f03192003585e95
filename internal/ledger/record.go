package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// An Action is the canonical description of one effect.
type Action struct {
	Kind    facts.Kind  `json:"kind"`
	Actor   facts.Actor `json:"actor"`
	Repo    text.Raw    `json:"repo"`           // the real remote or the checkout; never holds a credential
	Target  text.Raw    `json:"target"`         // a full ref name, a checkout's path, or a method and URL
	From    string      `json:"from"`           // the state that it starts from; empty if there is none
	Content string      `json:"content"`        // the id or digest of the exact content; empty for a deletion
	With    []string    `json:"with,omitempty"` // whatever else decides the effect, such as push options
	Into    text.Raw    `json:"into,omitempty"` // for a pull request, the full name of the branch that it would be merged into
}

// Digest identifies the action: SHA-256 over its fields, each after its length.
func (a Action) Digest() string {
	fields := append([]string{
		"git-escrow/action/v1", string(a.Kind), a.Actor.Name, strconv.FormatBool(a.Actor.Agent),
		string(a.Repo), string(a.Target), a.From, a.Content,
	}, a.With...)
	if a.Into != "" {
		fields = append(fields, "\x00into "+string(a.Into)) // no push option has that byte
	}
	var encoded []byte
	for _, field := range fields {
		encoded = append(binary.BigEndian.AppendUint64(encoded, uint64(len(field))), field...)
	}
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

// A State says where an action stands.
type State string

// The states of an action.
const (
	Held      State = "held"      // waits for a person
	Denied    State = "denied"    // cannot be approved
	Admitted  State = "admitted"  // its pass is used, and it is on its way
	Released  State = "released"  // it landed
	Failed    State = "failed"    // the other side refused; it can be tried again
	Unknown   State = "unknown"   // it was sent, and the outcome is not known
	Stale     State = "stale"     // its target moved, or a newer action replaced it
	Discarded State = "discarded" // a person dropped it
)

// Open lists the states of an action that has not ended.
var Open = []State{Held, Admitted, Unknown, Failed}

// A Record is one attempt at an action.
type Record struct {
	ID string `json:"id"` // 16 hex digits; people see the first 8
	Action
	Attempt    int    `json:"attempt"`
	State      State  `json:"state"`
	Reason     string `json:"reason,omitempty"` // why it is in that state, where the findings do not say
	Door       string `json:"door"`
	Task       string `json:"task"`
	Group      string `json:"group,omitempty"` // actions of one group are admitted together or not at all
	ReplaceKey string `json:"slot,omitempty"`  // a newer action with the same key replaces this one

	Stage  string          `json:"stage,omitempty"`  // the name of the folder with its content
	Detail json.RawMessage `json:"detail,omitempty"` // the door's own notes; never a secret

	facts.Decision
	Error    string        `json:"error,omitempty"`    // why the policy could not be evaluated
	Abridged string        `json:"abridged,omitempty"` // the digest of as much of a large input as a person reads
	Input    string        `json:"input"`              // the digest of the document that was judged
	Policy   string        `json:"policy"`             // the digest of the policy that judged it
	Bundle   int64         `json:"bundle,omitempty"`   // the revision of the bundle in that policy
	Lineage  []facts.Event `json:"lineage,omitempty"`
	Labels   []string      `json:"labels,omitempty"` // what its task had gained when it was proposed
	PatchID  string        `json:"patch_id,omitempty"`
	Changes  []string      `json:"changes,omitempty"` // the keys of its guarded changes, which its passes sign
	Scope    Scope         `json:"scope,omitzero"`

	Approvers []string `json:"approvers,omitempty"`
	Origins   []string `json:"origins,omitempty"` // the nonces of their own passes, if those that admitted it were carried
	Receipt   string   `json:"receipt,omitempty"`
	// Signed names those who have approved a held action that needs more.
	Signed []string `json:"signed,omitempty"`
	// Deferred means that its findings wait for the merge, so it needs no person now.
	Deferred bool   `json:"deferred,omitempty"`
	Notes    []Note `json:"notes,omitempty"`
	// EndsTask means that it was discarded with all of its atomic task, while that could still add to it.
	EndsTask bool `json:"ends_task,omitempty"`
	// LeftToPusher means that nothing landed under the receipt, and its pusher may still use it.
	LeftToPusher bool `json:"left_to_pusher,omitempty"`

	ProposedAt   time.Time `json:"proposed_at"`
	AdmittedAt   time.Time `json:"admitted_at,omitzero"`
	DispatchedAt time.Time `json:"dispatched_at,omitzero"`
	EndedAt      time.Time `json:"ended_at,omitzero"`

	saved int64 // one more than the log entry of the save that this copy shows; 0 if it is new
}

// A Note is what a person wrote about an action. Its proposer gets to read it.
type Note struct {
	By   string    `json:"by"`
	With string    `json:"with"` // what they did: approved, discarded or noted
	Text string    `json:"text"`
	Time time.Time `json:"time"`
}

// A Scope is what a person's grant for an action covers: the same actor's later
// actions in that repository or checkout whose scope has the same name.
type Scope struct {
	Name  string   `json:"name"`  // shown to people, and never a secret; empty if nothing can be granted
	Rules []string `json:"rules"` // those whose holds it answers
}

// Answers reports whether a grant would answer a finding.
func (s Scope) Answers(f facts.Finding) bool { return slices.Contains(s.Rules, f.Governing()) }

// IsOpen reports whether the action has not ended.
func (r *Record) IsOpen() bool { return slices.Contains(Open, r.State) }

// AwaitsProposer reports whether the action is approved, and waits only to be proposed again.
func (r *Record) AwaitsProposer() bool {
	return r.State == Held && len(r.Approvers) > 0 && r.Reason == ""
}

// Saved reports whether the record is in the ledger.
func (r *Record) Saved() bool { return r.saved != 0 }

// Short is the id as people see it.
func (r *Record) Short() string { return r.ID[:8] }

// actionID names one attempt at the action with that digest.
func actionID(digest string, attempt int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "git-escrow/attempt/v1 %s %d", digest, attempt))
	return hex.EncodeToString(sum[:8])
}

// Ref returns the ref that an action moves, or "".
func (a Action) Ref() string {
	if a.Kind != facts.KindPush {
		return ""
	}
	return string(a.Target)
}

// PassRepo is how a pass names the repository. The pass of a ref is published, in its attestation.
func (a Action) PassRepo() text.Raw {
	if a.Ref() != "" {
		return PublicName(a.Repo)
	}
	return a.Repo
}

// PublicName is a repository's name in an attestation, which gives away no local path.
func PublicName(repo text.Raw) text.Raw {
	dir := string(repo)
	if !filepath.IsAbs(dir) {
		return repo
	}
	if filepath.Base(dir) == ".git" {
		dir = filepath.Dir(dir)
	}
	return text.Raw("local:" + filepath.Base(dir))
}
