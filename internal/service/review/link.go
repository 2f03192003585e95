package review

import (
	"context"
	"net/http"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/ledger"
)

const linkTTL = 5 * time.Minute

// Link returns the path of a link that signs the local person in, once. Its
// secret is in the fragment, which no request, log or link preview gets.
func (s *Server) Link(ctx context.Context) (string, error) { return s.link(ctx, session{}) }

// LinkFor is Link for somebody who has proved that they hold a key.
func (s *Server) LinkFor(ctx context.Context, key attest.Verifier) (string, error) {
	if plain, ok := key.(attest.PublicKey); ok {
		return s.link(ctx, session{Key: plain[:]})
	}
	return s.link(ctx, session{KeyID: key.ID()})
}

func (s *Server) link(ctx context.Context, proved session) (string, error) {
	secret, err := s.store(ctx, "link", proved, linkTTL)
	if err != nil {
		return "", err
	}
	return Prefix + "link#" + secret, nil
}

func (s *Server) linkPage(v *request) error { return v.render(http.StatusOK, "link", "Sign in", nil) }

func (s *Server) useLink(v *request) error {
	// Without scripts, a person pastes the link or its end.
	given := strings.TrimSpace(v.PostFormValue("link"))
	ctx, id := v.Context(), derive("link", given[strings.LastIndex(given, "#")+1:])
	var proved session
	// A stranger's guess must not take the ledger's write lock.
	found, err := s.b.Ledger().Get(ctx, sessionBucket, id, &proved)
	if err == nil && s.valid(proved) {
		err = s.b.Store().Edit(ctx, func(tx *ledger.Edit) (err error) {
			if found, err = tx.Get(ctx, sessionBucket, id, &proved); err != nil {
				return err
			}
			return tx.Delete(ctx, sessionBucket, id)
		})
	}
	if err != nil {
		return err
	} else if !found || !s.valid(proved) {
		return refuse(http.StatusForbidden, "this link has been used, or is more than 5 minutes old; \"git escrow review\" makes a new one")
	}
	ended, next := s.cookie(v.Request, nextCookie, "", Prefix+"link"), ""
	if cookie, err := v.Cookie(ended.Name); err == nil {
		next = cookie.Value
		http.SetCookie(v.w, ended)
	}
	return s.signIn(v, proved, next)
}
