package outbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

const writeRule = "http-write"

// scopeOf says what a grant for a request covers: its host if it only fetches, else its
// method and path, or its MCP tool. There is none where something else in it decides what the server does.
func scopeOf(r *request, found *facts.Request) ledger.Scope {
	commands := found.Text != nil && len(found.Text.Commands) > 0 || found.Forge != nil && found.Forge.Commands
	if commands || found.Repository != "" || found.Override || found.Model != "" || found.Service != "" || found.Told.Relayed || found.GraphQL != nil && !found.GraphQL.Parsed {
		return ledger.Scope{}
	}
	reads := ledger.Scope{Name: "reads from " + r.Place().Origin().String(), Rules: []string{"learned-destination", limitRule, "unlisted-read"}}
	if looksLikeRead(found) {
		return reads
	}
	name := r.Method + " " + r.source()
	if path := r.URL.EscapedPath(); path != "" && path != r.shownPath() {
		name += fmt.Sprintf(" #%.16x", sha256.Sum256([]byte(path))) // what is masked tells one webhook from another
	}
	rule := writeRule
	switch _, address, _ := strings.Cut(name, " "); {
	case found.Tunnel != "":
		name, rule = "connections to "+address, "connection"
	case found.MCP != nil && r.Method == http.MethodPost:
		if r.message == nil || found.MCP.Tool != r.message.Tool || found.MCP.Method != r.message.Method { // masked
			return ledger.Scope{}
		}
		what := "the tool " + found.MCP.Tool + " of"
		if found.MCP.Tool == "" {
			what = "each " + r.message.Subject() + " to"
		}
		name, rule = fmt.Sprintf("%s %s (%s)", what, found.MCP.Server, address), "mcp-call"
	case found.GraphQL != nil && len(found.GraphQL.Mutations) > 0:
		name += " (" + strings.Join(slices.Compact(slices.Sorted(slices.Values(found.GraphQL.Mutations))), ", ") + ")"
	}
	return ledger.Scope{Name: name, Rules: append([]string{rule}, reads.Rules...)}
}

// looksLikeRead only picks a scope. If the policy takes the request for a write
// after all, it is held by a rule that no grant for reads answers.
func looksLikeRead(found *facts.Request) bool {
	if found.Tunnel != "" || found.MCP != nil && found.Method == http.MethodPost {
		return false
	} else if found.GraphQL != nil {
		return !slices.ContainsFunc(found.GraphQL.Kinds, func(kind string) bool { return kind != "query" })
	}
	return found.Shape == "empty" && slices.Contains([]string{"GET", "HEAD", "OPTIONS"}, found.Method) ||
		found.Shape == "git-fetch" || found.Shape == "lfs-download"
}

// grantsForRead returns the grants under which a held read streams like any other.
// A write is staged and admitted even under a grant, so that it is sent once.
func (p *Proxy) grantsForRead(ctx context.Context, r *request, decision facts.Decision) ([]string, error) {
	if hasRule(decision, writeRule) {
		return nil, nil
	}
	found, err := p.door.facts(r)
	if err != nil || !looksLikeRead(found) {
		return nil, err
	}
	read := &ledger.Record{Action: r.action(p.session.Actor), Task: p.session.Task, Decision: decision, Scope: scopeOf(r, found)}
	return p.door.boundary.Granted(ctx, read)
}
