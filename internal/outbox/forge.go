package outbox

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/text"
)

const (
	lookupWait = 20 * time.Second
	mostLookup = 4 << 20
)

// lookUpForgeCall notes which pull request a request opens or comments on.
func (p *Proxy) lookUpForgeCall(ctx context.Context, r *request) {
	remotes := p.remotes.At(r.Place())
	if r.Method != http.MethodPost || r.notes.Exposed || len(remotes) == 0 || p.door.credentialFor(r.Place()) == nil {
		return
	}
	content, err := r.Content(p.door.boundary.Settings().Limits.RequestSize)
	if err != nil {
		return
	}
	ask := func(path string, query, result any) { p.ask(ctx, r, path, query, result) }
	if call := remotes.Identify(&r.Request, content, ask); call != nil {
		r.notes.Forge, r.notes.HeadRepos, r.notes.HeadBranch = &call.ForgeCall, call.HeadRepos, call.HeadBranch
	}
}

// ask makes a read of escrow's own at the forge that a request is for, and
// decodes the answer. The read is judged and logged like one of the task's.
// It leaves result as it is if anything fails.
func (p *Proxy) ask(ctx context.Context, about *request, path string, query any, result any) {
	target, err := url.Parse(about.Place().Origin().String() + path)
	if err != nil {
		return
	}
	r := &request{notes: about.notes, Request: inspect.Request{Method: http.MethodGet, URL: target,
		Header: http.Header{"Accept": {"application/json"}, "User-Agent": {"git-escrow"}}}}
	r.notes.Told, r.notes.Secrets = facts.Told{}, nil // they are of the other request
	if query != nil {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/json")
		r.Body, _ = json.Marshal(query)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	if decision, err := p.judge(ctx, r); err != nil || len(decision.Findings) > 0 || p.journal.add(eventRead, r) != nil {
		return
	}
	reply, _, err := p.fetch(ctx, r)
	if err != nil {
		return
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusOK {
		_ = json.NewDecoder(io.LimitReader(reply.Body, mostLookup)).Decode(result)
	}
}

// ownsBranch reports whether the actor created a call's branch through escrow,
// or the task pushed to it. In an atomic task a staged push counts.
func (d *Door) ownsBranch(ctx context.Context, record *ledger.Record, n notes) (bool, error) {
	// One repository has a name for each of its URLs, such as one to fetch and one to push.
	for _, repo := range n.HeadRepos {
		pushes, err := d.boundary.Ledger().Records(ctx, ledger.Filter{
			Actor: record.Actor.Name, Repo: text.Raw(repo), Target: text.Raw("refs/heads/" + n.HeadBranch),
			States: []ledger.State{ledger.Released, ledger.Held, ledger.Admitted},
		})
		if err != nil {
			return false, fmt.Errorf("cannot tell whose branch it is: %w", err)
		}
		own := false
		for _, push := range pushes {
			ofTask := push.Task != "" && push.Task == record.Task
			if push.State == ledger.Released || ofTask && push.Group == push.Task {
				own = push.Content != "" && (own || ofTask || push.From == "")
			}
		}
		if own {
			return true, nil
		}
	}
	return false, nil
}
