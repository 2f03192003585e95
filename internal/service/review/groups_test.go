package review

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"example.com/git-escrow/internal/ledger"
)

func TestMembersOfAGroupApproveOnceEach(t *testing.T) {
	w := newWorld(t, false)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	provider, idToken := w.standInProvider(key)
	w.configure(oidcSettings+"[approval.quorum]\n'*' = 3\n[[approval.groups]]\nname = 'release'\n", w.url, provider.URL, "escrow")
	r := w.hold("topic", widened())

	signIn := func(status int, subject, email string, groups ...string) {
		t.Helper()
		c := w.stranger()
		asked, _ := url.Parse(c.get("sign-in").url)
		claims, _ := json.Marshal(map[string]any{"iss": provider.URL, "aud": "escrow", "sub": subject, "exp": time.Now().Add(time.Hour).Unix(),
			"nonce": asked.Query().Get("nonce"), "email": email, "email_verified": subject != "unverified", "groups": groups})
		idToken.Store(oidctest.SignIDToken(key, "1", "ES256", string(claims)))
		c.get("callback?code=c&state=" + asked.Query().Get("state")).want(status)
	}
	approve := func(subject string) {
		t.Helper()
		by, err := w.b.Approvers().SignedIn(subject)
		w.must(err)
		fresh, err := w.b.Ledger().Record(t.Context(), r.ID)
		w.must(err)
		if _, err := w.b.Approve(t.Context(), []*ledger.Record{fresh}, by); err != nil {
			t.Log(err) // a second approval by one person may be refused
		}
	}
	signIn(http.StatusForbidden, "1", "ann@example.com", "sales")
	signIn(http.StatusOK, "1", "ann@example.com", "sales", "release")
	approve("1")
	signIn(http.StatusOK, "1", "ann.new@example.com", "release")
	approve("1")
	signIn(http.StatusForbidden, "2", "Ann@example.com", "release")
	signIn(http.StatusForbidden, "unverified", "reviewer@example.com", "release")
	signIn(http.StatusOK, "3", "reviewer@example.com", "release")
	approve("3")
	approve("reviewer@example.com")
	w.wantState(r, ledger.Held)

	// Whoever has left the group no longer counts.
	signIn(http.StatusForbidden, "1", "ann@example.com")
	signIn(http.StatusOK, "4", "bo@example.com", "release")
	approve("4")
	w.wantState(r, ledger.Held)
	signIn(http.StatusOK, "5", "cy@example.com", "release")
	approve("5")
	if got := slices.Sorted(slices.Values(w.wantState(r, ledger.Released).Approvers)); !slices.Equal(got, []string{"bo@example.com", "cy@example.com", "reviewer"}) {
		t.Errorf("approved by %q", got)
	}
}
