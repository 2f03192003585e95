package outbox

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/disclosure"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/proxy"
)

// neighbourRule holds the first fetch of a repository that needs the user's login.
const neighbourRule = "other-repository"

// Neighbours reaches the other repositories on the forge of a remote, as the user. It
// returns the name of the one at a path, as git.RepoName has it, and what serves its fetches, or nil.
type Neighbours func(of forgeapi.Remote, path string) (name string, fetches http.Handler)

// A neighbour is a repository that a request fetches.
type neighbour struct {
	name    string
	fetches http.Handler
}

// errSignIn means that a forge shows a repository to nobody who has not signed in.
var errSignIn = errors.New("the forge wants a login")

var repositoryPath = match.Regexp(`^(?:/[\w~.][\w.+-]*)+$`)

// neighbourOf returns nil unless a request at path is a part of a fetch.
func (p *Proxy) neighbourOf(of forgeapi.Remote, in *http.Request, path string) *neighbour {
	repo, fetches := strings.CutSuffix(path, "/git-upload-pack")
	if in.Method != http.MethodPost {
		repo, fetches = strings.CutSuffix(path, "/info/refs")
		fetches = fetches && in.Method == http.MethodGet && in.URL.RawQuery == "service=git-upload-pack"
	}
	if _, plain := inspect.Segments(repo, true); !fetches || !plain || len(repo) > 200 || !repositoryPath().MatchString(repo) || p.session.Neighbours == nil {
		return nil
	}
	n := &neighbour{}
	if n.name, n.fetches = p.session.Neighbours(of, repo[1:]); n.fetches == nil {
		return nil
	}
	return n
}

// exchange is forward, but a fetch from the checkout's forge that a stranger could not make goes as the user's.
func (p *Proxy) exchange(w http.ResponseWriter, in *http.Request, r *request) error {
	var n *neighbour
	for _, remote := range p.session.Remotes {
		if n == nil && strings.Contains(r.URL.RequestURI(), "git-upload-pack") && len(forgeapi.ParseRemotes([]forgeapi.Remote{remote}).At(r.Place())) > 0 {
			n = p.neighbourOf(remote, in, r.URL.EscapedPath())
		}
	}
	if n == nil {
		return p.forward(w, in, r)
	}
	if served, err := p.serveApproved(w, in, n); served || err != nil {
		return err
	}
	r.fetchesNeighbour = in.Method == http.MethodGet
	err := p.forward(w, in, r)
	refused := new(proxy.Refusal)
	if private := errors.As(err, &refused) && refused.Status == http.StatusForbidden && refused.Findings == nil; errors.Is(err, errSignIn) || private && r.fetchesNeighbour {
		return p.askFor(w, in, n)
	}
	return err
}

// ServeNeighbour answers a git that would have fetched over SSH from the forge of a remote.
// Path is the request's, from the repository's on.
func (p *Proxy) ServeNeighbour(w http.ResponseWriter, in *http.Request, of forgeapi.Remote, path string) {
	if !p.enter() {
		panic(http.ErrAbortHandler)
	}
	defer p.busy.Done()
	n := p.neighbourOf(of, in, path)
	if n == nil {
		http.Error(w, "escrow: a task can only fetch from a repository that is not one of the checkout's remotes; a person can add it as one outside the task", http.StatusForbidden)
		return
	}
	served, err := p.serveApproved(w, in, n)
	if !served && err == nil {
		err = p.askFor(w, in, n)
	}
	if err != nil {
		answerError(w, nil, err)
	}
}

// request returns the action that stands for all fetches of the repository.
func (n *neighbour) request(p *Proxy) (*request, error) {
	address, err := url.Parse(n.name)
	return &request{
		Request: inspect.Request{Method: http.MethodGet, URL: address, Header: http.Header{}},
		notes:   notes{Checkout: p.checkout, Repository: n.name}, present: p.ctx,
	}, err
}

func (p *Proxy) serveApproved(w http.ResponseWriter, in *http.Request, n *neighbour) (served bool, err error) {
	approved, err := disclosure.Trusted(in.Context(), p.door.boundary.Store(), string(p.checkout))
	if err != nil || !approved.Has(n.name) {
		return false, err
	}
	r, err := n.request(p)
	if err == nil && in.Method == http.MethodGet {
		err = p.journal.add(eventRead, r)
	}
	if err == nil {
		p.session.Lineage.Fetch(r.Place().Authority(), n.name)
		n.fetches.ServeHTTP(w, in)
	}
	return err == nil, err
}

// askFor holds the first fetch of a repository. Even in an atomic task it is decided
// by itself, since it changes nothing and the task cannot go on without it.
func (p *Proxy) askFor(w http.ResponseWriter, in *http.Request, n *neighbour) error {
	ctx := context.WithoutCancel(in.Context())
	r, err := n.request(p)
	if err == nil {
		err = p.examine(ctx, r, "")
	}
	if err != nil {
		return err
	}
	record, err := p.propose(ctx, p.door, r, r.fingerprint(p.session.Actor))
	if err != nil {
		return err
	}
	if record.State == ledger.Held && p.session.Wait > 0 {
		waiting, stop := context.WithTimeout(in.Context(), p.session.Wait)
		defer stop()
		defer context.AfterFunc(p.ctx, stop)()
		if decided, _ := p.door.boundary.Ledger().Wait(waiting, record.ID); decided != nil {
			record = decided
		}
	}
	if served, err := p.serveApproved(w, in, n); served || err != nil {
		return err
	}
	p.answerStopped(w, r, record)
	return nil
}
