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
func (s *Site) Link(ctx context.Context) (string, error) { return s.link(ctx, session{}) }

// LinkFor is Link for somebody who has proved that they hold a key.
func (s *Site) LinkFor(ctx context.Context, key attest.PublicKey) (string, error) {
	return s.link(ctx, session{Key: key[:]})
}

func (s *Site) link(ctx context.Context, proved session) (string, error) {
	secret, err := s.store(ctx, "link", proved, linkTTL)
	if err != nil {
		return "", err
	}
	return Prefix + "link#" + secret, nil
}

func (s *Site) linkPage(v *visit) error { return v.render(http.StatusOK, "link", "Sign in", nil) }

func (s *Site) useLink(v *visit) error {
	// Without scripts, a person pastes the link or its end.
	given := strings.TrimSpace(v.PostFormValue("link"))
	ctx, id := v.Context(), derive("link", given[strings.LastIndex(given, "#")+1:])
	var proved session
	// A stranger's guess must not take the ledger's write lock.
	found, err := s.b.Ledger().Get(ctx, sessionShelf, id, &proved)
	if err == nil && s.valid(proved) {
		err = s.b.Store().Edit(ctx, func(tx *ledger.Edit) (err error) {
			if found, err = tx.Get(ctx, sessionShelf, id, &proved); err != nil {
				return err
			}
			return tx.Delete(ctx, sessionShelf, id)
		})
	}
	if err != nil {
		return err
	} else if !found || !s.valid(proved) {
		return refuse(http.StatusForbidden, "this link has been used, or is more than 5 minutes old; \"git escrow review\" makes a new one")
	}
	return s.signIn(v, proved, "")
}
