package outbox

import (
	"errors"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
)

// facts describes a request for the policy, by today's settings.
func (d *Door) facts(r *request) (*facts.Request, error) {
	settings, place := d.boundary.Settings(), r.place()
	content, err := r.content(settings.Limits.RequestSize)
	if err != nil && !errors.Is(err, errUnreadable) {
		return nil, err
	}
	query := parameters(r.url.RawQuery)
	found := &facts.Request{
		Method: r.method, Host: place.Authority(), Path: r.shownPath(),
		HasQuery: r.url.RawQuery != "", Size: int64(len(r.body)), Shape: r.shape(content),
		Tunnel: r.notes.tunnel, LearnedFrom: r.notes.LearnedFrom, GraphQL: r.graphQL(content).facts(),
		Model: r.notes.Model, Override: r.overrides(), HeadSecrets: r.notes.Secrets, Told: r.notes.Told,
		Listed: facts.Listed{
			Registry:   r.notes.Mirror || isPublicRegistry(place),
			Reads:      settings.Network.ReadHosts.Cover(place),
			Writes:     settings.Network.AllowWrites.Cover(place),
			Tunnels:    settings.Network.AllowTunnels.CoverAddress(place),
			Credential: d.credentialFor(place) != nil,
			AnyRead:    !settings.Network.LimitReads,
		},
	}
	if err != nil {
		found.Shape = "unreadable"
	}
	found.Segments, found.Plain = segments(found.Path, false)
	found.Flat, _ = segments(found.Path, true)
	found.Text = r.forgeText(content, found)
	if slices.Contains(query["service"], "git-receive-pack") {
		found.Service = "git-receive-pack"
	}
	if r.notes.Exposed {
		found.Secrets = append(found.Secrets, secrets.KnownRule)
	}
	for _, reading := range readings(content, settings.Limits.RequestSize) {
		for _, secret := range secrets.Scan(reading) {
			if !secret.Weak && !slices.Contains(found.Secrets, secret.Rule) {
				found.Secrets = append(found.Secrets, secret.Rule)
			}
		}
	}
	return found, nil
}

// overrides reports whether the request asks to be taken for another: with
// another method or path, or as another user.
func (r *request) overrides() bool {
	query := parameters(r.url.RawQuery)
	return slices.ContainsFunc([]string{"_method", "_httpmethod", "x-http-method-override", "$httpmethod", "sudo"}, query.Has) ||
		slices.ContainsFunc([]string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url", "Sudo"},
			func(name string) bool { return len(r.header[name]) > 0 })
}
