package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/standin"
)

const (
	refreshAhead = time.Minute
	refreshWait  = time.Minute
	mostDocument = 1 << 20
)

// Logins says where an agent keeps its OAuth logins to servers. The task sees none
// of that file. A field is a path with dots.
type Logins struct {
	File string `toml:"file" json:"file" doc:"A JSON file."`
	At   string `toml:"at" json:"at" doc:"The table with an entry for each server."`

	URL          string         `toml:"url" json:"url" doc:"An entry's field with the server's address."`
	ClientID     string         `toml:"client_id" json:"client_id" doc:"Its field with the client's id."`
	ClientSecret string         `toml:"client_secret" json:"client_secret" doc:"Its field with the client's secret."`
	TokenURL     string         `toml:"token_url" json:"token_url" doc:"Its field that says where it is refreshed. Without one, the server's metadata says."`
	TokensAt     string         `toml:"tokens_at" json:"tokens_at" doc:"The table in an entry that holds the tokens."`
	Tokens       standin.Tokens `toml:"tokens" json:"tokens" doc:"The fields of that table."`
}

func fieldPath(field string) []string {
	return strings.FieldsFunc(field, func(c rune) bool { return c == '.' })
}

// A Login is the user's OAuth login to one server.
type Login struct {
	*standin.Login
	server                 config.Place
	resource               string // the server's URL as the agent has it
	endpoint               string
	clientID, clientSecret string
	token                  string
	ends                   time.Time // zero if nothing says
}

// FindLogin returns the login to a server that lasts longest, or nil. It reads the
// files anew, so a person can sign in outside while a task runs.
func FindLogin(files []Logins, server Server) (found *Login) {
	if server.URL.Scheme != "https" && !server.URL.Loopback() {
		return nil
	}
	for _, l := range files {
		file, _ := standin.ReadFields(l.File) // to the agent it is no login either
		for _, name := range slices.Sorted(maps.Keys(file.Table(fieldPath(l.At)...))) {
			at := append(fieldPath(l.At), name)
			text := func(field string) string { return file.Table(at...).Text(fieldPath(field)...) }
			login := &Login{
				Login:  &standin.Login{File: l.File, At: slices.Concat(at, fieldPath(l.TokensAt)), Tokens: l.Tokens},
				server: server.URL, resource: text(l.URL), endpoint: text(l.TokenURL), clientID: text(l.ClientID), clientSecret: text(l.ClientSecret),
			}
			tokens := file.Table(login.At...)
			login.token, login.ends = tokens.Text(l.Tokens.Access), login.Expiry(tokens)
			if own, valid := ServerAt("", login.resource); valid && own.isAt(server.URL) && login.token != "" && (found == nil || login.ends.After(found.ends)) {
				found = login
			}
		}
	}
	return found
}

// Token returns the access token. If that is about to end, or is the one that the server
// has rejected, it first refreshes the login in the user's file. Locks is a folder.
func (l *Login) Token(locks, rejected string, do func(*http.Request) (*http.Response, error)) (string, error) {
	if l.token != rejected && (l.ends.Unix() <= 0 || time.Until(l.ends) > refreshAhead) {
		return l.token, nil
	}
	// A client that hangs up must not lose the token that the server has just replaced.
	ctx, cancel := context.WithTimeout(context.Background(), refreshWait)
	defer cancel()
	l.Rejected(rejected)
	_, err := l.Refresh(ctx, locks, func(token string) (standin.Grant, error) { return l.exchange(ctx, token, do) })
	if err != nil {
		return l.token, err
	}
	return l.Source(l.Tokens.Access).Read(nil)
}

// exchange spends a refresh token at the endpoint that the server's own metadata leads to.
func (l *Login) exchange(ctx context.Context, token string, do func(*http.Request) (*http.Response, error)) (grant standin.Grant, err error) {
	fetch := func(method, address string, form url.Values, into any, login *url.Userinfo) error {
		out, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(form.Encode()))
		if err != nil || out.URL.Scheme != "https" && !config.PlaceOf(out.URL).Loopback() {
			return errors.New("its token endpoint is not an HTTPS URL")
		}
		if out.Header.Set("Accept", "application/json"); form != nil {
			out.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		if password, set := login.Password(); set {
			out.SetBasicAuth(url.QueryEscape(login.Username()), url.QueryEscape(password))
		}
		reply, err := do(out)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK { // its words may quote the token
			return fmt.Errorf("%s answered %d", out.URL.Host, reply.StatusCode)
		}
		// A field of another type than expected must not cost those beside it.
		_ = json.NewDecoder(io.LimitReader(reply.Body, mostDocument)).Decode(into)
		return nil
	}
	var found struct {
		Resource string   `json:"resource"`
		Issuers  []string `json:"authorization_servers"`
		Endpoint string   `json:"token_endpoint"`
		Methods  []string `json:"token_endpoint_auth_methods_supported"`
	}
	discover := func(done func() bool, addresses ...string) {
		for _, address := range slices.Compact(addresses) {
			if !done() {
				_ = fetch(http.MethodGet, address, nil, &found, nil) // the next one may have it
			}
		}
	}
	const known = "/.well-known/"
	issuer := l.server.Origin()
	discover(func() bool { return len(found.Issuers) > 0 },
		issuer.String()+known+"oauth-protected-resource"+l.server.Path, issuer.String()+known+"oauth-protected-resource")
	found.Endpoint = l.endpoint
	if len(found.Issuers) > 0 {
		if issuer, err = config.ParsePlace(found.Issuers[0]); err != nil {
			return grant, errors.New("the server's metadata names no issuer")
		}
	}
	origin := issuer.Origin().String()
	discover(func() bool { return found.Endpoint != "" }, origin+known+"oauth-authorization-server"+issuer.Path,
		origin+known+"openid-configuration"+issuer.Path, issuer.String()+known+"openid-configuration")
	if found.Endpoint == "" {
		return grant, errors.New("the server's metadata names no token endpoint")
	}
	form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}, "client_id": {l.clientID}, "resource": {cmp.Or(found.Resource, l.resource)}}
	var basic *url.Userinfo
	if l.clientSecret != "" && slices.Contains(found.Methods, "client_secret_post") {
		form.Set("client_secret", l.clientSecret)
	} else if l.clientSecret != "" {
		basic = url.UserPassword(l.clientID, l.clientSecret)
	}
	if err = fetch(http.MethodPost, found.Endpoint, form, &grant, basic); err == nil && grant.Access == "" {
		err = errors.New("the token endpoint gave no token")
	}
	return grant, err
}
