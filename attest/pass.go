package attest

import (
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"example.com/git-escrow/internal/text"
)

// PassVersion is the version of the pass format.
const PassVersion = 1

// The roles in which a pass is issued.
const (
	RolePolicy   = "policy"    // the policy allowed the action, and escrow's key signs
	RolePerson   = "person"    // a person signs with their own key
	RoleSignedIn = "signed-in" // escrow's key signs for a person who signed in to the review pages
	RoleCarried  = "carried"   // escrow's key signs for a person whose approval a trusted key attests
)

// AnyHolder is the holder of a pass that whoever proposes its action may use.
const AnyHolder = "*"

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
	Repo     text.Raw `json:"repo"`
	Target   text.Raw `json:"target"`
	Findings []string `json:"findings"`

	State  string `json:"state"`  // what the target was when the action was judged
	Policy string `json:"policy"` // the digest of the policy that judged it

	NotBefore int64  `json:"not_before"` // in milliseconds since 1970
	NotAfter  int64  `json:"not_after"`
	Nonce     string `json:"nonce"`

	Signature []byte `json:"signature"`
}

// Encode returns the bytes that are signed: each field after its length.
func (p *Pass) Encode() []byte {
	fields := append([]string{
		"git-escrow/pass/v" + strconv.Itoa(p.Version), p.Action, p.Attempt, p.After,
		p.Issuer, p.Role, p.Key, p.Holder, string(p.Repo), string(p.Target), p.State, p.Policy,
		strconv.FormatInt(p.NotBefore, 10), strconv.FormatInt(p.NotAfter, 10), p.Nonce,
	}, p.Findings...)
	var encoded []byte
	for _, field := range fields {
		encoded = append(binary.BigEndian.AppendUint64(encoded, uint64(len(field))), field...)
	}
	return encoded
}

// Sign names the signer's key in the pass, and signs it.
func (p *Pass) Sign(signer Signer) (err error) {
	p.Key = signer.Public().ID()
	p.Signature, err = signer.Sign(p.Encode())
	return err
}

// Expiry is the first moment at which the pass is no longer good.
func (p *Pass) Expiry() time.Time { return time.UnixMilli(p.NotAfter).UTC() }

// Verify checks that key signed the pass, and that it is good at that moment.
// Whether it fits an action, and whether it was used, is for the caller to check.
func (p *Pass) Verify(key PublicKey, now time.Time) error {
	switch {
	case p.Version != PassVersion:
		return fmt.Errorf("the pass has version %d, and this git-escrow reads version %d", p.Version, PassVersion)
	case p.Key != key.ID() || !ed25519.Verify(key[:], p.Encode(), p.Signature):
		return errors.New("the pass's signature is wrong")
	case now.UnixMilli() < p.NotBefore:
		return errors.New("the pass is not good yet; check the clocks")
	case !now.Before(p.Expiry()):
		return errors.New("the pass has expired")
	}
	return nil
}
