package api

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
)

const (
	scheme = "Escrow-Ed25519"
	// leeway is how far a request's time may be from the server's.
	leeway      = 2 * time.Minute
	nonceBucket = "api-nonces/v1"
)

// signed returns the bytes that a request's signature covers. Its first line
// keeps it from being taken for a pass, an attestation or an SSH login.
func signed(method, host, target string, body []byte, at, nonce string) []byte {
	return fmt.Appendf(nil, "git-escrow/request/v1\n%s\n%s\n%s\n%x\n%s\n%s\n", method, strings.ToLower(host), target, sha256.Sum256(body), at, nonce)
}

// sign signs a request with an Ed25519 key.
func sign(r *http.Request, body []byte, signer attest.AnySigner, now time.Time) error {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	key, _ := signer.Verifier().(attest.PublicKey)
	at, nonce := strconv.FormatInt(now.Unix(), 10), hex.EncodeToString(random[:])
	signature, err := signer.Sign(signed(r.Method, r.URL.Host, r.URL.RequestURI(), body, at, nonce))
	r.Header.Set("Authorization", fmt.Sprintf("%s %x.%s.%s.%x", scheme, key[:], at, nonce, signature))
	return err
}

func isHex(s string, digits int) bool {
	return len(s) == digits && strings.Trim(s, "0123456789abcdef") == ""
}

// A credential is an Authorization header that has not been checked yet.
type credential struct {
	key       attest.PublicKey
	at, nonce string
	signature []byte
}

func unauthenticated(message string) error {
	return &problem{Code: "unauthenticated", Message: message, status: http.StatusUnauthorized}
}

func credentialOf(r *http.Request) (credential, error) {
	value, ok := strings.CutPrefix(r.Header.Get("Authorization"), scheme+" ")
	parts := strings.Split(value, ".")
	if !ok || len(parts) != 4 || !isHex(parts[0], 64) || !isHex(parts[2], 32) || !isHex(parts[3], 128) {
		return credential{}, unauthenticated("this takes a request signed with an approver's key, as \"git escrow status --server URL\" makes; no token opens it")
	}
	key, _ := hex.DecodeString(parts[0])
	signature, _ := hex.DecodeString(parts[3])
	return credential{attest.PublicKey(key), parts[1], parts[2], signature}, nil
}

// check accepts a request once: it uses up the nonce, for every node.
func (c credential) check(r *http.Request, body []byte, l *ledger.Store) error {
	if !ed25519.Verify(c.key[:], signed(r.Method, r.Host, r.URL.RequestURI(), body, c.at, c.nonce), c.signature) {
		return unauthenticated("the request's signature is wrong; a proxy must pass on the Host header and the path as they are")
	}
	seconds, _ := strconv.ParseInt(c.at, 10, 40)
	return useNonce(r.Context(), l, c.nonce, time.Unix(seconds, 0))
}

type usedNonce struct {
	Nonce string    `json:"nonce"`
	Made  time.Time `json:"made"`
}

func useNonce(ctx context.Context, l *ledger.Store, nonce string, made time.Time) error {
	earlier, err := ledger.List[usedNonce](ctx, &l.View, nonceBucket)
	if err != nil {
		return err
	}
	return l.Edit(ctx, func(tx *ledger.Edit) error {
		if tx.Now.Sub(made).Abs() > leeway {
			return unauthenticated("the request's time is more than 2 minutes from the server's; check the clocks")
		}
		if used, err := tx.Get(ctx, nonceBucket, nonce, &usedNonce{}); err != nil {
			return err
		} else if used {
			return unauthenticated("this very request was made before; sign a new one")
		}
		for _, old := range earlier {
			// Well past the leeway, since the clocks of nodes differ.
			if tx.Now.Sub(old.Made) > 3*leeway {
				if err := tx.Delete(ctx, nonceBucket, old.Nonce); err != nil {
					return err
				}
			}
		}
		return tx.Put(ctx, nonceBucket, nonce, usedNonce{nonce, made})
	})
}

// ToPublicURL reports whether a request names the host of review.url.
func ToPublicURL(settings config.Review, r *http.Request) bool {
	public := settings.Origin()
	return public.Host != "" && config.PlaceOf(&url.URL{Scheme: public.Scheme, Host: r.Host}).Authority() == public.Authority()
}

// CheckHost returns an error unless a request names this service: by review.url,
// or by the address that it came in on. So neither a name that somebody points
// at us, nor a request that was signed for another service, gets anywhere.
func CheckHost(settings config.Review, r *http.Request) error {
	asked := config.PlaceOf(&url.URL{Host: r.Host})
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if ToPublicURL(settings, r) || local != nil && (local.IP.IsLoopback() && asked.Loopback() || local.IP.String() == asked.Host) {
		return nil
	}
	message := fmt.Sprintf("this service does not answer to the name %.100q; the operator sets its address as review.url", r.Host)
	return &problem{Code: "wrong_host", Message: message, status: http.StatusMisdirectedRequest}
}
