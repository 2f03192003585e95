package outbox

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/disclosure"
	"example.com/git-escrow/internal/outbox/registry"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/text"
)

// bindRule holds a request that would take a secret to a host for the first time.
const bindRule = "unbound-secret"

// Logins returns what the sandbox needs to use the user's registries. None is a secret.
func (p *Proxy) Logins() *registry.Logins { return &p.mirrors.Logins }

// standIns returns the secrets that the task has stand-ins for, apart from its model's.
func (p *Proxy) standIns() standin.Set {
	if p.session.InFiles == nil {
		return slices.Concat(p.session.StandIns, p.mirrors.Secrets)
	}
	return slices.Concat(p.session.StandIns, p.mirrors.Secrets, p.session.InFiles())
}

// noteLogins notes the secrets that a request will take along if it is sent, and
// those of them that nobody has bound to its host yet.
func (p *Proxy) noteLogins(ctx context.Context, r *request) error {
	p.mirrors.SignIn(r.URL, r.Header)
	use, place := p.standIns().UseIn(r.URL, r.Header), r.Place()
	if r.notes.StandIns, r.notes.Unbound = use.Secrets, nil; len(use.Unbound) == 0 {
		return nil
	}
	approved, err := disclosure.Trusted(ctx, p.door.boundary.Store(), string(p.checkout))
	for _, secret := range use.Unbound {
		secret.Places, secret.Routes = config.Places{place.Origin()}, ""
		r.notes.StandIns = append(r.notes.StandIns, secret)
		name := secret.String()
		if place.Scheme != "https" {
			name += " (unencrypted)"
		}
		if !slices.Contains(approved.Hosts[place.Authority()].Secrets, name) && !slices.Contains(r.notes.Unbound, name) {
			r.notes.Unbound = append(r.notes.Unbound, name)
		}
	}
	return err
}

// noteStrayStandIn tells the user of a stand-in in a path or a body, where it is not swapped.
func (p *Proxy) noteStrayStandIn(r *request) {
	if p.session.InFiles == nil || len(r.Body) > largeBody {
		return
	}
	if secret := p.session.InFiles().Find(r.URL.Path + string(r.Body)); secret != nil {
		p.journal.note(text.Line(fmt.Sprintf("a request to %s had the stand-in for %s in its path or body, where no real value goes; if it needs that, run with --env NAME",
			r.Place().Authority(), secret.Entry)))
	}
}

// withoutStandIns returns a request's header less the stand-ins that will be swapped, which tell its host nothing.
func (r *request) withoutStandIns() http.Header {
	if len(r.notes.StandIns) == 0 {
		return r.Header
	}
	blanks, address := slices.Clone(r.notes.StandIns), *r.URL
	for i := range blanks {
		blanks[i].Value = "-"
	}
	out := &http.Request{URL: &address, Header: r.Header.Clone()}
	_, _ = blanks.Swap(out, nil) // no source is read
	return out.Header
}
