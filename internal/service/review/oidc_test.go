package review

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

const oidcSettings = `[review]
url = %q
[review.oidc]
issuer = %q
client_id = %q
client_secret_file = "secret"
[[approval.approvers]]
name = "reviewer"
identity = "Reviewer@example.com"
[[approval.approvers]]
name = "admin"
identity = "subject-of-admin"
`

func TestSignInThroughGitea(t *testing.T) {
	w, b, gitea := newWorld(t, false), startBrowser(t), testrepos.StartGitea(t)
	var app struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	gitea.Admin.Must(t, "POST", "/user/applications/oauth2", map[string]any{
		"name": "escrow", "redirect_uris": []string{w.url + "/review/callback"}, "confidential_client": true,
	}, &app)
	w.write("secret", "\ufeff"+app.Secret+"\r\n")
	w.configure(oidcSettings, w.url, gitea.URL+"/", app.ID)
	r := w.hold("topic", widened())
	signIn := func(user *testrepos.GiteaUser) {
		b.open(w.url + Prefix + r.Short())
		b.click("#sign-in")
		b.until("document.querySelector('#user_name')")
		b.do(chromedp.SetValue("#user_name", user.Name), chromedp.SetValue("#password", user.Password), chromedp.Submit("#password"))
		b.click("#authorize-app")
	}

	signIn(gitea.User(t, "dev"))
	b.see("not an approver")
	b.forgetCookies()
	signIn(gitea.User(t, "reviewer"))
	b.see("Why it is held")
	b.click("#approve")
	b.see("It has landed")
	if got := w.wantState(r, ledger.Released).Approvers; !slices.Equal(got, []string{"reviewer"}) {
		t.Errorf("approved by %q", got)
	}
}

// The answers that a sound provider never gives come from a stand-in.
func TestOnlyASoundAnswerSignsIn(t *testing.T) {
	w := newWorld(t, false)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	otherKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	provider, idToken := w.standInProvider(key)
	w.configure(oidcSettings, w.url, provider.URL, "escrow")

	type claims = map[string]any
	for name, test := range map[string]struct {
		claims       claims
		forged, lure bool
		want         string // who is signed in
	}{
		"a verified address":     {want: "reviewer"},
		"verified, as a string":  {claims: claims{"email_verified": "true"}, want: "reviewer"},
		"a listed subject":       {claims: claims{"sub": "subject-of-admin", "email_verified": false}, want: "admin"},
		"an unverified address":  {claims: claims{"email_verified": false}},
		"no word on the address": {claims: claims{"email_verified": nil}},
		"a subject as address":   {claims: claims{"email": "subject-of-admin"}},
		"another nonce":          {claims: claims{"nonce": "other"}},
		"another audience":       {claims: claims{"aud": "other"}},
		"another issuer":         {claims: claims{"iss": w.url}},
		"expired":                {claims: claims{"exp": 1}},
		"another key":            {forged: true},
		"another browser":        {lure: true},
	} {
		t.Run(name, func(sub *testing.T) {
			w.TB = sub
			defer func() { w.TB = t }()
			c := w.stranger()
			asked, _ := url.Parse(c.get("sign-in?next=//127.0.0.1:1").url)
			all := claims{"iss": provider.URL, "aud": "escrow", "sub": "7", "exp": time.Now().Add(time.Hour).Unix(),
				"nonce": asked.Query().Get("nonce"), "email": "reviewer@example.com", "email_verified": true}
			maps.Copy(all, test.claims)
			encoded, _ := json.Marshal(all)
			idToken.Store(oidctest.SignIDToken(map[bool]*ecdsa.PrivateKey{false: key, true: otherKey}[test.forged], "1", "ES256", string(encoded)))
			if test.lure {
				c = w.stranger()
				c.get("sign-in")
			}
			if page := c.get("callback?code=c&state=" + asked.Query().Get("state")); test.want == "" {
				page.want(http.StatusForbidden)
			} else {
				page.want(http.StatusOK, "Nothing is held", test.want)
			}
		})
	}
}

// standInProvider starts a provider that publishes the key, and answers with the ID token that is stored.
func (w *world) standInProvider(key *ecdsa.PrivateKey) (*httptest.Server, *atomic.Value) {
	idToken := &atomic.Value{}
	described := &oidctest.Server{Algorithms: []string{"ES256"}, PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "1", Algorithm: "ES256"}}}
	mux := http.NewServeMux()
	mux.Handle("/", described)
	mux.HandleFunc("/token", func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(out).Encode(map[string]any{"access_token": "a", "token_type": "bearer", "id_token": idToken.Load()})
	})
	provider := httptest.NewServer(mux)
	w.Cleanup(provider.Close)
	described.SetIssuer(provider.URL)
	w.write("secret", "s")
	return provider, idToken
}
