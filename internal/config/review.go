package config

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// Review says where people reach the review pages of a service, and how they sign in.
type Review struct {
	URL        string   `toml:"url" doc:"The address at which people reach the service, such as https://escrow.example.com. The pages and the API answer to no other host name."`
	SessionTTL Duration `toml:"session_ttl" doc:"How long a sign-in lasts."`
	OIDC       OIDC     `toml:"oidc" doc:"Sign-in through an OpenID Connect provider."`
}

// OIDC is escrow's registration with an OpenID Connect provider.
type OIDC struct {
	Issuer           string `toml:"issuer" doc:"The provider's issuer URL."`
	ClientID         string `toml:"client_id" doc:"The id that the provider gave escrow."`
	ClientSecretFile string `toml:"client_secret_file" doc:"The file that holds the client's secret, relative to the settings. Empty for a public client."`
	GroupsClaim      string `toml:"groups_claim" doc:"The claim that lists a person's groups. Empty means groups."`
	NameClaim        string `toml:"name_claim" doc:"The claim that names a group's member on record. Empty means their verified address, or else their subject."`
}

var defaultReview = Review{SessionTTL: Duration{8 * time.Hour}}

// Origin returns the service's address with no path, or the zero Place if none is set.
func (r Review) Origin() Place {
	place, _ := ParseOrigin(r.URL)
	return place
}

// Link returns the address of an action's review page, or "" if no url is set.
func (r Review) Link(id string) string {
	if r.Origin() == (Place{}) {
		return ""
	}
	return r.Origin().String() + "/review/" + id
}

// ParseOrigin reads the address of a service that people sign in to or sign for.
func ParseOrigin(written string) (Place, error) {
	u, err := parseProtected(written)
	if err != nil {
		return Place{}, err
	}
	if path := strings.Trim(u.Path, "/"); path != "" && path != "review" {
		return Place{}, fmt.Errorf("%q has a path; give the scheme and the host alone", written)
	}
	return PlaceOf(u).Origin(), nil
}

// parseProtected reads a URL whose traffic nobody on the way can read or change.
func parseProtected(written string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(written))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || !validHost(u) || strings.Contains(u.Host, "*"):
		return nil, fmt.Errorf("%q is not a URL such as \"https://escrow.example.com\"", withoutUser(written))
	case u.User != nil:
		return nil, fmt.Errorf("the URL of %q has a user name or a token in it; leave that out", u.Host)
	case u.Scheme == "http" && !PlaceOf(u).Loopback():
		return nil, fmt.Errorf("%q is plain HTTP beyond loopback, which others could change on its way; use https, or a tunnel such as ssh -L", written)
	}
	return u, nil
}

func (r Review) check() error {
	if r.SessionTTL.Duration <= 0 {
		return errors.New("review.session_ttl must be more than 0")
	}
	if _, err := ParseOrigin(r.URL); r.URL != "" && err != nil {
		return fmt.Errorf("review.url: %w", err)
	}
	if r.OIDC == (OIDC{}) {
		return nil
	}
	if r.URL == "" || r.OIDC.Issuer == "" || r.OIDC.ClientID == "" {
		return errors.New("review.oidc needs an issuer and a client_id, and review.url for the provider to send people back to")
	}
	if _, err := parseProtected(r.OIDC.Issuer); err != nil {
		return fmt.Errorf("review.oidc.issuer: %w", err)
	}
	return nil
}
