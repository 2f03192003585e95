package testrepos

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// An Issuer signs identity tokens, and serves its key on loopback.
type Issuer struct {
	*httptest.Server
	Fetches atomic.Int64 // of its keys

	t   Tester
	key atomic.Pointer[jose.JSONWebKey]
}

// StartIssuer starts an issuer that ends with the test.
func StartIssuer(t Tester) *Issuer {
	i, mux := &Issuer{t: t}, http.NewServeMux()
	i.Rotate()
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"issuer": "http://" + r.Host, "jwks_uri": "http://" + r.Host + "/keys"})
	})
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		i.Fetches.Add(1)
		_, _ = w.Write(i.Keys())
	})
	i.Server = httptest.NewServer(mux)
	t.Cleanup(i.Close)
	return i
}

// Rotate replaces the issuer's key.
func (i *Issuer) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(i.t, err)
	i.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text()})
}

// Keys returns the issuer's JSON Web Key Set.
func (i *Issuer) Keys() []byte {
	set, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Load().Public()}})
	Must(i.t, err)
	return set
}

// Token signs a token that lasts five minutes. Later claims replace earlier ones.
func (i *Issuer) Token(audience string, claims ...map[string]any) string {
	all := map[string]any{"iss": i.URL, "aud": audience, "exp": time.Now().Add(5 * time.Minute).Unix()}
	for _, more := range claims {
		maps.Copy(all, more)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key.Load()}, nil)
	Must(i.t, err)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	Must(i.t, err)
	return token
}
