package review

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/api"
)

const (
	sessionBucket = "review-sessions/v1"
	nextCookie    = "escrow-next"
	sessionCookie = "escrow-session"
)

// A session is a sign-in, or a link that can become one. The ledger keeps it for
// every node, under a hash of its secret. It says what the person proved: who
// that makes them is asked anew at each request.
type session struct {
	ID         string    `json:"id"`
	Realm      string    `json:"realm"`
	Key        []byte    `json:"key,omitempty"`        // proved to the API
	KeyID      string    `json:"key_id,omitempty"`     // the same, for a key that is not Ed25519
	Identities []string  `json:"identities,omitempty"` // proved to the provider
	Expires    time.Time `json:"expires"`
}

// derive makes one secret into several, none of which tells another.
func derive(purpose, secret string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(purpose+"\x00"+secret)))
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// store keeps a session for a while, drops those that have expired, and returns its secret.
func (s *Server) store(ctx context.Context, purpose string, made session, ttl time.Duration) (string, error) {
	earlier, err := ledger.List[session](ctx, s.b.Ledger(), sessionBucket)
	if err != nil {
		return "", err
	}
	secret := rand.Text()
	return secret, s.b.Store().Edit(ctx, func(tx *ledger.Edit) error {
		for _, old := range earlier {
			if old.Expires.Before(tx.Now) {
				if err := tx.Delete(ctx, sessionBucket, old.ID); err != nil {
					return err
				}
			}
		}
		made.ID, made.Realm, made.Expires = derive(purpose, secret), s.realm, tx.Now.Add(ttl)
		return tx.Put(ctx, sessionBucket, made.ID, made)
	})
}

func (s *Server) valid(found session) bool {
	return found.Realm == s.realm && s.b.Ledger().Now().Before(found.Expires)
}

// A viewer is the person behind a session.
type viewer struct {
	Name string
	Base string // the path of the queue; every link is relative to it
	CSRF string

	session string
	issuer  *approvers.Issuer // nil if this process has no key that signs for them
}

func (s *Server) identify(ctx context.Context, found session) (*viewer, error) {
	signer := s.Signer
	switch {
	case len(found.Identities) > 0:
		issuer, err := s.b.Approvers().SignedIn(found.Identities...)
		return &viewer{Name: issuer.Name, issuer: &issuer}, err
	case found.KeyID != "":
		key, err := s.b.Approvers().KeyWithID(found.KeyID)
		if err != nil {
			return nil, err
		}
		name, err := s.b.Approvers().Identify(ctx, key)
		return &viewer{Name: name}, err
	case len(found.Key) == len(attest.PublicKey{}):
		key := attest.PublicKey(found.Key)
		name, err := s.b.Approvers().Identify(ctx, key)
		if signer = s.b.Approvers().Keys.Current; err != nil || key != signer.Verifier() {
			return &viewer{Name: name}, err
		}
	case !s.Local:
		return nil, approvers.ErrNotAnApprover
	case signer == nil:
		return &viewer{Name: approvers.LocalPerson()}, nil
	}
	issuer, err := s.b.Approvers().IssuerFor(signer)
	return &viewer{Name: issuer.Name, issuer: &issuer}, err
}

// checkScope holds a service's people to their scope. The local person can read the state folder anyway.
func (s *Server) checkScope(v *request, records ...*ledger.Record) error {
	if s.Local {
		return nil
	}
	return s.b.Approvers().CheckScope(v.viewer.Name, records...)
}

// secure reports whether the browser reaches us over HTTPS.
func (s *Server) secure(r *http.Request) bool {
	settings := s.b.Settings().Review
	return r.TLS != nil || settings.Origin().Scheme == "https" && api.ToPublicURL(settings, r)
}

func (s *Server) cookie(r *http.Request, name, value, path string) *http.Cookie {
	c := &http.Cookie{Name: name, Value: value, Path: path, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if s.secure(r) {
		c.Name, c.Path, c.Secure = "__Host-"+name, "/", true
	}
	if value == "" {
		c.MaxAge = -1
	}
	return c
}

// base returns where a session's pages are. A browser sends a cookie to every
// port of its host, so also to a server that an agent runs on loopback. Without
// TLS, the cookie is therefore for one path, which that server cannot guess.
func (s *Server) base(r *http.Request, secret string) string {
	if s.secure(r) {
		return Prefix
	}
	return Prefix + "~" + derive("path", secret)[:24] + "/"
}

type baseKey struct{}

// takePathKey moves a session's own part of the path into the context. It
// changes the caller's URL, so that no request log gets that part.
func takePathKey(r *http.Request) *http.Request {
	base := Prefix
	if keyed, ok := strings.CutPrefix(r.URL.Path, Prefix+"~"); ok {
		key, rest, _ := strings.Cut(keyed, "/")
		base, r.URL.Path, r.URL.RawPath = Prefix+"~"+key+"/", Prefix+rest, ""
	}
	return r.WithContext(context.WithValue(r.Context(), baseKey{}, base))
}

// signIn starts a session for what a person has proved, and takes them to a page.
func (s *Server) signIn(v *request, proved session, page string) error {
	who, err := s.identify(v.Context(), proved)
	if err != nil {
		return err
	}
	secret, err := s.store(v.Context(), "session", proved, s.b.Settings().Review.SessionTTL.Duration)
	if err != nil {
		return err
	}
	base := s.base(v.Request, secret)
	http.SetCookie(v.w, s.cookie(v.Request, sessionCookie, secret, base))
	if s.SignedIn != nil {
		s.SignedIn(who.Name)
	}
	return v.goTo(base + pageOf(page))
}

var pageShape = regexp.MustCompile(`^[0-9A-Za-z]*(\?[0-9A-Za-z=&%+._~-]*)?$`)

// pageOf returns the name and query of one of these pages as it is, and for anything else the queue's.
func pageOf(asked string) string {
	if len(asked) > 1000 || !pageShape.MatchString(asked) {
		return ""
	}
	return asked
}

// askToSignIn answers a request that has no session, and remembers which page it was for.
func (s *Server) askToSignIn(v *request) error {
	view := signInView{Local: s.Local, OIDC: s.offersOIDC(), Lost: v.Method == http.MethodPost}
	switch page := strings.TrimPrefix(v.URL.Path, Prefix); {
	case view.Lost:
		view.Next, _, _ = strings.Cut(v.PostFormValue("id"), " ")
	case page == "version": // an open page asks that, and no person
		return v.render(http.StatusUnauthorized, "sign-in", "Sign in", view)
	default:
		view.Next = strings.TrimSuffix(page+"?"+v.URL.Query().Encode(), "?")
	}
	view.Next = pageOf(view.Next)
	// A link comes from elsewhere, and cannot carry the page.
	cookie := s.cookie(v.Request, nextCookie, view.Next, Prefix+"link")
	if view.Next != "" {
		cookie.MaxAge = int(attemptTTL.Seconds())
	}
	http.SetCookie(v.w, cookie)
	return v.render(http.StatusUnauthorized, "sign-in", "Sign in", view)
}

// viewerOf returns nil if the request has no session that is good.
func (s *Server) viewerOf(r *http.Request) (*viewer, error) {
	for _, c := range r.CookiesNamed(s.cookie(r, sessionCookie, "", "").Name) {
		base := s.base(r, c.Value)
		if r.Context().Value(baseKey{}) != base {
			continue // anything on this host can set a cookie of the same name
		}
		var found session
		if _, err := s.b.Ledger().Get(r.Context(), sessionBucket, derive("session", c.Value), &found); err != nil {
			return nil, errors.New("escrow cannot read its ledger; try again, or ask the operator")
		} else if !s.valid(found) {
			continue
		}
		who, err := s.identify(r.Context(), found)
		if err != nil {
			return nil, err
		}
		who.Base, who.CSRF, who.session = base, derive("form", c.Value), found.ID
		return who, nil
	}
	return nil, nil
}

// signedIn lets only a person with a session through, and only a form from one of their pages.
func (s *Server) signedIn(next handler) handler {
	return func(v *request) (err error) {
		switch v.viewer, err = s.viewerOf(v.Request); {
		case err != nil:
			return err
		case v.viewer == nil:
			return s.askToSignIn(v)
		case v.Method == http.MethodPost && !equal(v.PostFormValue("csrf"), v.viewer.CSRF):
			return refuse(http.StatusForbidden, "the form is not from this sign-in, so nothing was done; load the page again")
		}
		return next(v)
	}
}

type signInView struct {
	Local, OIDC bool
	Next        string // the page to go on to
	Lost        bool   // a form was sent, and not carried out
}

func (s *Server) signOut(v *request) error {
	if err := s.b.Store().Delete(v.Context(), sessionBucket, v.viewer.session); err != nil {
		return err
	}
	http.SetCookie(v.w, s.cookie(v.Request, sessionCookie, "", v.viewer.Base))
	return v.goTo(Prefix)
}
