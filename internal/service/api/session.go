package api

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
)

const (
	sessionHeader = "Escrow-Session"
	sessionTTL    = 15 * time.Minute
)

// A session is a key in memory that signs requests for an approver's key of any
// kind, so that a hardware key takes one touch for them all. It signs no pass.
type session struct {
	key   *attest.Key
	until time.Time
	proof string // ID.UNTIL.SIGNATURE
}

func delegation(host string, key attest.PublicKey, until string) []byte {
	return fmt.Appendf(nil, "git-escrow/session/v1\n%s\n%x\n%s\n", strings.ToLower(host), key[:], until)
}

// authorize signs a request for the client's approver.
func (c *Client) authorize(r *http.Request, body []byte) error {
	if _, plain := c.signer.Verifier().(attest.PublicKey); plain {
		return sign(r, body, c.signer, time.Now())
	}
	if time.Until(c.session.until) < time.Minute {
		next := session{key: attest.NewKey(), until: time.Now().Add(sessionTTL)}
		until := strconv.FormatInt(next.until.Unix(), 10)
		signature, err := c.signer.Sign(delegation(r.URL.Host, next.key.Public(), until))
		if err != nil {
			return err
		}
		next.proof = fmt.Sprintf("%s.%s.%x", c.signer.Verifier().ID(), until, signature)
		c.session = next
	}
	r.Header.Set(sessionHeader, c.session.proof)
	return sign(r, body, c.session.key, time.Now())
}

// approversKey returns the key that a request is made for: that which has
// signed its session, if it has one, and else that of the credential.
func (c credential) approversKey(r *http.Request, list *approvers.List, now time.Time) (attest.Verifier, error) {
	proof := r.Header.Get(sessionHeader)
	if proof == "" {
		return c.key, nil
	}
	parts := strings.Split(proof, ".")
	if len(parts) != 3 || !isHex(parts[0], 64) {
		return nil, unauthenticated("the header " + sessionHeader + " is not ID.UNTIL.SIGNATURE")
	}
	key, err := list.KeyWithID(parts[0])
	if err != nil {
		return nil, err
	}
	signature, err := hex.DecodeString(parts[2])
	if err != nil || !key.Signed(delegation(r.Host, c.key, parts[1]), signature) {
		return nil, unauthenticated("the session's signature is wrong; a proxy must pass on the Host header as it is")
	}
	seconds, _ := strconv.ParseInt(parts[1], 10, 40)
	if left := time.Unix(seconds, 0).Sub(now); left < -leeway || left > sessionTTL+leeway {
		return nil, unauthenticated("the session has ended, or is for more than 15 minutes; check the clocks")
	}
	return key, nil
}
