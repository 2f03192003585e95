package attest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/git-escrow/attest/raw"
)

// PassVersion is the version of the passes that are issued. Earlier ones still verify.
const PassVersion = 2

// The roles in which a pass is issued.
const (
	RolePolicy   = "policy"    // the policy allowed the action, and escrow's key signs
	RolePerson   = "person"    // a person signs with their own key
	RoleSignedIn = "signed-in" // escrow's key signs for a person who signed in to the review pages
	RoleCarried  = "carried"   // escrow's key signs for a person who approved the same change before, or gave a grant
	RoleVouched  = "vouched"   // escrow's key signs for a person whose review of a pull request the forge reports
)

// AnyHolder is the holder of a pass that whoever proposes its action may use.
const AnyHolder = "*"

// LandedHolder is the holder of a pass for commits or a tag that had landed already.
const LandedHolder = "(landed)"

// GrantContent is the content of a grant: a pass that names a scope as its target, a
// task as its state if it is for one, and rules as its findings. It admits nothing itself.
const GrantContent = "grant"

// A Pass authorizes one action, once.
type Pass struct {
	Version int    `json:"version"`
	Action  string `json:"action"`  // the action's digest
	Attempt string `json:"attempt"` // the id of the attempt; empty if it is issued ahead of time
	After   string `json:"after"`   // the receipt of that attempt's earlier admission, if it had one

	Issuer string `json:"issuer"`
	Role   string `json:"role"`
	Key    string `json:"key"` // the id of the signing key
	Holder string `json:"holder"`

	// The scope: where the action goes, and the findings that the issuer accepts.
	Repo     raw.String `json:"repo"`
	Target   raw.String `json:"target"`
	Findings []string   `json:"findings"`

	// Since version 2 a pass says what it is for, so that it can be checked without its action.
	Content string   `json:"content,omitempty"` // what the target becomes
	Changes []string `json:"changes,omitempty"` // the keys of the guarded changes that the issuer accepts

	State  string `json:"state"`  // what the target was when the action was judged
	Policy string `json:"policy"` // the digest of the policy that judged it

	NotBefore int64  `json:"not_before"` // in milliseconds since 1970
	NotAfter  int64  `json:"not_after"`
	Nonce     string `json:"nonce"`

	Signature []byte `json:"signature"`
}

// Encode returns the bytes that are signed: each field after its length.
func (p *Pass) Encode() []byte {
	fields := []string{
		"git-escrow/pass/v" + strconv.Itoa(p.Version), p.Action, p.Attempt, p.After,
		p.Issuer, p.Role, p.Key, p.Holder, string(p.Repo), string(p.Target), p.State, p.Policy,
		strconv.FormatInt(p.NotBefore, 10), strconv.FormatInt(p.NotAfter, 10), p.Nonce,
	}
	if p.Version == 1 {
		return encodeFields(append(fields, p.Findings...))
	}
	return encodeFields(slices.Concat(fields, []string{p.Content, strconv.Itoa(len(p.Findings))}, p.Findings, p.Changes))
}

func encodeFields(fields []string) (encoded []byte) {
	for _, field := range fields {
		encoded = append(binary.BigEndian.AppendUint64(encoded, uint64(len(field))), field...)
	}
	return encoded
}

// Sign names the signer's key in the pass, and signs it.
func (p *Pass) Sign(signer Signer) error { return p.SignWith(ed25519Signer{signer}) }

// SignWith is Sign for a key of any kind.
func (p *Pass) SignWith(signer AnySigner) (err error) {
	p.Key = signer.Verifier().ID()
	p.Signature, err = signer.Sign(p.Encode())
	return err
}

// IsPersons reports whether a person issued the pass, and neither the policy nor an earlier approval.
func (p *Pass) IsPersons() bool { return p.Role == RolePerson || p.Role == RoleSignedIn }

// Expiry is the first moment at which the pass is no longer good.
func (p *Pass) Expiry() time.Time { return time.UnixMilli(p.NotAfter).UTC() }

// Verify checks that key signed the pass, and that it is good at that moment.
// Whether it fits an action, and whether it was used, is for the caller to check.
func (p *Pass) Verify(key Verifier, now time.Time) error {
	switch err := p.VerifySignature(key); {
	case err != nil:
		return err
	case now.UnixMilli() < p.NotBefore:
		return errors.New("the pass is not good yet; check the clocks")
	case !now.Before(p.Expiry()):
		return errors.New("the pass has expired")
	}
	return nil
}

// VerifySignature checks that key signed all that the pass says, whenever that was.
func (p *Pass) VerifySignature(key Verifier) error {
	switch {
	case p.Version < 1 || p.Version > PassVersion:
		return fmt.Errorf("the pass has version %d, and this git-escrow reads versions up to %d", p.Version, PassVersion)
	case p.Version == 1 && (p.Content != "" || len(p.Changes) > 0):
		return errors.New("a pass of version 1 signs neither content nor changes")
	case p.Key != key.ID() || !key.Signed(p.Encode(), p.Signature):
		return errors.New("the pass's signature is wrong")
	}
	return nil
}

// Names reports whether the pass is for the very update that a predicate describes.
func (p *Pass) Names(a *Predicate) bool {
	return p.Version > 1 && p.Repo == a.Repository && p.Target == a.Ref && p.State == a.Old && p.Content == a.New
}

// Accepts reports whether the issuer accepted every guarded change of a
// predicate, and knew whether it had landed already.
func (p *Pass) Accepts(a *Predicate) bool {
	accepted := make(map[string]bool, len(p.Changes))
	for _, key := range p.Changes {
		accepted[key] = true
	}
	return p.Version > 1 && a.ReviewedAfterwards == (p.Holder == LandedHolder) &&
		!slices.ContainsFunc(a.Guarded, func(g Guarded) bool { return !accepted[g.Key()] })
}
