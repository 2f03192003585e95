package outbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/disclosure"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/registry"
)

// The rules whose approval trusts a host for the checkout.
const (
	limitRule  = "read-limit"
	secretRule = "read-secret"
)

// A countedRead is a request as it goes out if the policy takes it for a read.
type countedRead struct {
	*request
	audience audience
	charge   *disclosure.Charge // nil if nothing of it counts
}

// count notes what a request would tell a stranger, and sets that much aside. Release the charge.
func (p *Proxy) count(ctx context.Context, r *request) (*countedRead, error) {
	approved, err := disclosure.Trusted(ctx, p.door.boundary.Store(), string(p.checkout))
	if err != nil {
		return nil, err
	}
	content, err := r.Content(p.door.boundary.Settings().Limits.RequestSize)
	if err != nil && !errors.Is(err, inspect.ErrUnreadable) {
		return nil, err
	}
	place := r.Place()
	c := &countedRead{audience: p.audienceOf(place, approved)}
	if r.notes.MCP != nil {
		c.audience = trusted
	}
	r.notes.Secrets = p.secretsInHead(r, c.audience, approved.Hosts[place.Authority()].Secrets)
	c.request = r.pared(c.audience, content)
	read := disclosure.Read{
		Link: disclosure.LinkOf(r.URL), To: place.Authority(), Lookup: c.audience != stranger, Package: p.mirrors.Package(r.URL),
		Method: r.Method, Scheme: place.Scheme, Header: c.withoutStandIns(), Body: content, GitFetch: len(content) > 0 && inspect.IsGitFetch(content),
	}
	if module, relayed, certain := p.relayedModule(r.URL); relayed {
		origin := config.Place{Scheme: "https", Host: module.Host}
		if read.Link, read.Package = module, ""; !certain || p.audienceOf(origin, approved) == stranger {
			read.To, read.Lookup, read.Relayed = module.Host, false, true
		}
	}
	if c.audience == trusted && !read.Relayed {
		return c, nil
	}
	if c.charge, err = p.meter.Reserve(ctx, read, approved); err != nil {
		return nil, err
	}
	r.notes.Told = c.charge.Told
	return c, nil
}

// secretsInHead returns the formats of the secrets in a request's URL and
// headers. It leaves out those that the host gave out itself, that log in to a
// host which is no stranger, and that a person has approved for this one.
func (p *Proxy) secretsInHead(r *request, to audience, approved []string) (formats []string) {
	host := r.Place().Authority()
	scan := func(text string, excused func() bool) {
		for _, m := range (secrets.Scanner{}).Find([]byte(text)) {
			if m.Weak || slices.Contains(formats, m.Rule) || slices.Contains(approved, m.Rule) {
				continue
			}
			// A known value that did not come from this host has been withheld already.
			if !excused() && !p.session.Lineage.Known().Contains([]byte(m.Value)) && !p.meter.Said(host, m.Value) {
				formats = append(formats, m.Rule)
			}
		}
	}
	scan(p.unlistedPart(r), func() bool { return p.meter.Offered(disclosure.LinkOf(r.URL)) })
	var head strings.Builder
	for name, values := range r.Header {
		if to == stranger || !isLogin(name) {
			head.WriteString(name + ": " + inspect.Unescape(strings.Join(values, " ")) + "\n")
		}
	}
	scan(head.String(), func() bool { return false })
	slices.Sort(formats)
	return formats
}

// unlistedPart returns a request's URL, less the start of it that a setting
// spells out, as it does for a webhook or a mirror with a token in its path.
func (p *Proxy) unlistedPart(r *request) string {
	network, place := p.door.boundary.Settings().Network, r.Place()
	part := r.URL.String()
	if path := p.mirrors.Within(r.URL); path != r.URL.EscapedPath() {
		part = path + "?" + r.URL.RawQuery
	}
	for _, listed := range slices.Concat(network.AllowWrites, network.ReadHosts, p.session.MCP.Places()) {
		if listed.Path != "" && listed.Covers(place) {
			part = strings.TrimPrefix(r.URL.RequestURI(), listed.Path)
		}
	}
	return strings.ReplaceAll(inspect.Unescape(part), "+", " ") + "\n" + part
}

func isLogin(header string) bool {
	return slices.ContainsFunc([]string{"Authorization", "Cookie", "Token", "Key"}, func(end string) bool { return strings.HasSuffix(header, end) })
}

// send puts a read on the count and sends it.
func (p *Proxy) send(ctx context.Context, c *countedRead) (*http.Response, *credential, error) {
	if err := c.charge.Send(ctx); err != nil {
		return nil, nil, err
	}
	var connected atomic.Bool
	reply, login, err := p.fetch(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), c.request)
	if err != nil {
		if connected.Load() {
			err = errors.Join(err, c.charge.Answered(ctx, 0))
		}
		return nil, nil, err
	}
	if err := c.charge.Answered(ctx, reply.StatusCode); err != nil {
		reply.Body.Close()
		return nil, nil, err
	}
	return reply, login, nil
}

// learnFrom returns a reply's body, from which the count learns what its host and the hosts that it links to know.
func (p *Proxy) learnFrom(r *request, header http.Header, body io.Reader) io.Reader {
	place := r.Place()
	from := disclosure.Source{
		URL: r.URL, Registry: p.mirrors.IsRegistry(place), Stranger: r.notes.Told.Host == place.Authority() && p.audienceOf(place, disclosure.Trust{}) == stranger,
		Written: (p.takesWrites(place) || !p.mirrors.IsRegistry(place) && !isFree(place.Authority())) && p.session.Lineage.HasProposed(),
		Free: func(host string) bool {
			return isFree(host) || host == place.Authority() && p.mirrors.IsRegistry(place)
		},
	}
	if !from.Stranger {
		var asked bytes.Buffer
		_ = r.Header.Write(&asked)
		from.Asked, from.Carried = inspect.Unescape(inspect.Unescape(r.URL.RequestURI()))+asked.String(), len(r.URL.RawQuery)+len(r.Body)
	}
	learning := p.meter.Learn(from, header, p.mirrors.NoteStorage(r.URL, body))
	if registry.IsPublic(place.Authority()) && !strings.HasSuffix(r.URL.Path, ".mod") {
		return body // it links to nothing that a package manager needs from a stranger
	}
	return learning
}

// hold stages a request that did not pass as a read. One that waits only for the
// limit, or to bind a secret, joins an earlier one to its host, whose approval lets both through.
func (p *Proxy) hold(ctx context.Context, w http.ResponseWriter, r *request, decision facts.Decision) error {
	key := r.notes.Told.Host
	if len(decision.Findings) == 1 && hasRule(decision, bindRule) {
		key = r.Place().Authority() + " " + r.notes.Unbound[0]
	} else if len(decision.Findings) != 1 || !hasRule(decision, limitRule) {
		return p.stage(ctx, w, r)
	}
	p.holding.Lock()
	defer p.holding.Unlock()
	if id := p.heldReads[key]; id != "" {
		if record, err := p.door.boundary.Ledger().Record(ctx, id); err != nil {
			return err
		} else if record.State == ledger.Held {
			return p.stopped(w, r, record, true)
		}
	}
	err := p.stage(ctx, w, r)
	p.heldReads[key] = w.Header().Get("Escrow-Action")
	return err
}

func hasRule(decision facts.Decision, rule string) bool {
	return slices.ContainsFunc(decision.Findings, func(f facts.Finding) bool { return f.Rule == rule })
}

// trustHost gives the trust that comes with people's approval of a held read.
func (d *Door) trustHost(ctx context.Context, record *ledger.Record, r *request) (err error) {
	grant := func(rule, host string, secrets []string) {
		if err == nil && len(record.Approvers) > 0 && hasRule(record.Decision, rule) {
			err = disclosure.Grant(ctx, d.boundary.Store(), record, host, secrets)
		}
	}
	if len(record.Origins) == 0 { // else a remembered approval answered these, and it has its own span
		grant(limitRule, r.notes.Told.Host, nil)
		grant(secretRule, r.Place().Authority(), r.notes.Secrets)
	}
	grant(bindRule, r.Place().Authority(), r.notes.Unbound)
	grant(neighbourRule, r.notes.Repository, nil)
	return err
}
