package outbox

import (
	"errors"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/registry"
)

// facts describes a request for the policy, by today's settings.
func (d *Door) facts(r *request) (*facts.Request, error) {
	settings, place := d.boundary.Settings(), r.Place()
	content, err := r.Content(settings.Limits.RequestSize)
	if err != nil && !errors.Is(err, inspect.ErrUnreadable) {
		return nil, err
	}
	query := inspect.Parameters(r.URL.RawQuery)
	found := &facts.Request{
		Method: r.Method, Host: place.Authority(), Path: r.shownPath(),
		HasQuery: r.URL.RawQuery != "", Size: int64(len(r.Body)), Shape: r.Shape(content),
		Tunnel: r.notes.Tunnel, LearnedFrom: r.notes.LearnedFrom, GraphQL: r.GraphQL(content).Facts(),
		MCP: describeMessage(r), Model: r.notes.Model, Override: r.Overrides(), HeadSecrets: r.notes.Secrets, Told: r.notes.Told, Unbound: r.notes.Unbound,
		Repository: r.notes.Repository,
		Listed: facts.Listed{
			Registry:   r.notes.Mirror || registry.IsPublic(place.Authority()),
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
	found.Segments, found.Plain = inspect.Segments(found.Path, false)
	found.Flat, _ = inspect.Segments(found.Path, true)
	found.Text = forgeapi.Text(&r.Request, content, found)
	if slices.Contains(query["service"], "git-receive-pack") {
		found.Service = "git-receive-pack"
	}
	if r.notes.Exposed {
		found.Secrets = append(found.Secrets, secrets.KnownRule)
	}
	for _, reading := range inspect.Readings(content, settings.Limits.RequestSize) {
		for _, secret := range secrets.Scan(reading) {
			if !secret.Weak && !slices.Contains(found.Secrets, secret.Rule) {
				found.Secrets = append(found.Secrets, secret.Rule)
			}
		}
	}
	return found, nil
}
