package identity

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/testrepos"
)

type claims = map[string]any

const audience = "https://escrow.example"

var job = claims{"repository": "acme/lantern", "repository_id": "42", "ref": "refs/heads/main", "run_id": "7", "run_attempt": "1"}

func github(issuer *testrepos.Issuer) []config.Identity {
	return []config.Identity{{Agent: "ci", Kind: "GitHub", Issuer: issuer.URL + "/", Audience: audience, Claims: claims{"repository_id": int64(42), "ref": "refs/heads/main"}}}
}

func TestEachKindProvesItsRun(t *testing.T) {
	issuer := testrepos.StartIssuer(t)
	keys := filepath.Join(t.TempDir(), "keys.json")
	testrepos.Must(t, os.WriteFile(keys, append([]byte("\ufeff"), issuer.Keys()...), 0o600))
	identities := append(github(issuer),
		config.Identity{Agent: "lab", Kind: "gitlab", Issuer: issuer.URL, Audience: audience, Claims: claims{"namespace_id": "9007199254740993"}},
		config.Identity{Agent: "pods", Kind: "kubernetes", KeysFile: keys, Audience: audience, Claims: claims{"kubernetes.io/serviceaccount/uid": "a-1"}})
	for want, has := range map[string]claims{
		"ci 7 1 ": job,
		"lab 88":  {"namespace_id": int64(9007199254740993), "job_id": "88"},
		"pods p-2": {
			"iss": "https://kubernetes.default.svc.cluster.local", "aud": []string{"other", audience},
			"kubernetes.io": claims{"serviceaccount": claims{"uid": "a-1"}, "pod": claims{"uid": "p-2"}},
		},
	} {
		run, err := new(Verifier).Verify(t.Context(), identities, issuer.Token(audience, has), time.Now())
		if err != nil || strings.Join(slices.Insert(run.IDs, 0, run.Identity.Agent), " ") != want {
			t.Errorf("want %q, got %+v, %v", want, run, err)
		}
	}
}

func TestABadIdentityTokenIsRefused(t *testing.T) {
	issuer, stranger := testrepos.StartIssuer(t), testrepos.StartIssuer(t)
	good := strings.Split(issuer.Token(audience, job), ".")
	other := strings.Split(issuer.Token(audience, job, claims{"run_id": "8"}), ".")
	with := func(more claims) string { return issuer.Token(audience, job, more) }
	var v Verifier
	for _, c := range []struct{ token, want string }{
		{"words", "neither a token"},
		{base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", "neither a token"},
		{good[0] + "." + other[1] + "." + good[2], "not signed by a key of its issuer"},
		{stranger.Token(audience, job), "no identity here has the issuer"},
		{stranger.Token(audience, job, claims{"iss": issuer.URL}), "not signed by a key of its issuer"},
		{issuer.Token("https://other.example", job), `is for "https://other.example"`},
		{with(claims{"exp": time.Now().Add(-time.Hour).Unix()}), "expired"},
		{with(claims{"exp": nil}), "expired"},
		{with(claims{"nbf": time.Now().Add(time.Hour).Unix()}), "not valid yet"},
		{with(claims{"repository_id": "43"}), `repository_id is "43"`}, // the same name, under a new owner
		{with(claims{"repository_id": nil}), `repository_id is ""`},
		{with(claims{"ref": "refs/pull/1/merge"}), `ref is "refs/pull/1/merge"`},
		{with(claims{"run_id": nil}), "has no run_id"},
	} {
		if run, err := v.Verify(t.Context(), github(issuer), c.token, time.Now()); run != nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v, %v", c.want, run, err)
		}
	}
	if issuer.Fetches.Load() != 1 || stranger.Fetches.Load() != 0 {
		t.Errorf("the issuer was asked %d times, and the stranger %d", issuer.Fetches.Load(), stranger.Fetches.Load())
	}
}

func TestKeysFollowTheIssuer(t *testing.T) {
	issuer, now := testrepos.StartIssuer(t), time.Now()
	var v Verifier
	verify := func(token string, later time.Duration) error {
		_, err := v.Verify(t.Context(), github(issuer), token, now.Add(later))
		return err
	}
	old := issuer.Token(audience, job)
	testrepos.Must(t, verify(old, 0))
	issuer.Rotate()
	fresh := issuer.Token(audience, job, claims{"exp": now.Add(2 * keysLife).Unix()})
	testrepos.Must(t, verify(fresh, askPause))
	if verify(old, askPause) == nil {
		t.Error("a key that the issuer has dropped still counts")
	}
	issuer.Close()
	testrepos.Must(t, verify(fresh, time.Minute))
	if err := verify(fresh, keysLife+time.Minute); !errors.Is(err, ErrNoKeys) {
		t.Errorf("with old keys and no issuer: %v", err)
	}
}

func TestAJobAsksItsRunnerForAToken(t *testing.T) {
	runner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer job" && r.FormValue("api-version") == "2.0" {
			fmt.Fprintf(w, `{"value": "for-%s"}`, r.FormValue("audience"))
		}
	}))
	defer runner.Close()
	t.Setenv("ESCROW_TOKEN", "")
	t.Setenv("ACTIONS_ID_TOKEN_REQUEST_URL", runner.URL+"/token?api-version=2.0")
	t.Setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job")
	if token, err := Own(t.Context(), "", audience); token != "for-"+audience {
		t.Errorf("got %q, %v", token, err)
	}
}
