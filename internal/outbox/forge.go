package outbox

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// A remote is one of the task's remotes on a forge.
type remote struct {
	name  string
	repo  string // as actions name it
	place config.Place
	path  string // such as "owner/name"
}

func parseRemotes(given []Remote) (remotes []remote) {
	for _, r := range given {
		if place, err := config.ParsePlace(r.URL); err == nil && place.Host != "" && place.Scheme != "" {
			path := strings.TrimSuffix(strings.Trim(place.Path, "/"), ".git")
			remotes = append(remotes, remote{name: r.Name, repo: git.RepoName(r.URL), place: place, path: path})
		}
	}
	return remotes
}

// webHost is the host of the forge's pages.
func (r remote) webHost() string {
	if r.place.Scheme == "http" || r.place.Scheme == "https" {
		return r.place.Authority()
	}
	return strings.TrimPrefix(r.place.Host, "ssh.")
}

// servedBy reports whether an API's host belongs to the remote's forge.
func (r remote) servedBy(api config.Place) bool {
	if r.place.Scheme != "http" && r.place.Scheme != "https" {
		api.Port = ""
	}
	return api.Authority() == r.webHost() || api.Authority() == "api."+r.webHost()
}

// A pull is a pull request, as a call would make it or as the forge reports it.
type pull struct {
	repo   string // the path of the repository that it is in
	branch string // its head; empty if that is in a fork
}

// lookUpForgeCall notes which pull request a call opens or comments on. Where
// the call gives only a number or an id, escrow asks the forge. If that fails
// there is no such fact, and the ordinary rule holds the call.
func (p *Proxy) lookUpForgeCall(ctx context.Context, r *request) {
	remotes := slices.DeleteFunc(slices.Clone(p.remotes), func(m remote) bool { return !m.servedBy(r.place()) })
	if r.method != http.MethodPost || r.notes.Exposed || len(remotes) == 0 || p.door.credentialFor(r.place()) == nil {
		return
	}
	content, err := r.content(p.door.boundary.Settings().Limits.RequestSize)
	if err != nil {
		return
	}
	var call string
	var about pull
	mutation, fields, ok := r.graphQL(content).input()
	if ok {
		call, about = p.graphQLCall(ctx, r, mutation, fields)
	} else if fields, ok = r.fields(content); ok {
		call, about = p.restCall(ctx, r, fields)
	}
	if call == "" {
		return
	}
	r.notes.Forge = &facts.ForgeCall{Call: call, Branch: shownName(about.branch), Commands: hasCommands(fields)}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		r.notes.Forge.Fields = append(r.notes.Forge.Fields, shownName(name))
	}
	for _, m := range remotes {
		if strings.EqualFold(m.path, about.repo) {
			r.notes.Forge.Remote, r.notes.ForgeRepo, r.notes.ForgeBranch = m.name, m.repo, about.branch
			return
		}
	}
}

var (
	// GitHub's and Gitea's routes: the site's own prefix, the repository, and a number for a comment.
	pullRoute = lazyPattern(`^(?:((?:/[\w.-]+)*)/api/v[13])?/repos/([\w.-]+/[\w.-]+)/(?:pulls|issues/(\d{1,9})/comments)$`)
	// GitLab's, where a project is a number or an escaped path.
	mergeRoute = lazyPattern(`^((?:/[\w.-]+)*)/api/v4/projects/((?:[\w.-]|%2[fF])+)/merge_requests(?:/(\d{1,9})/notes)?$`)
	// GitLab obeys "/merge" on a line of its own, and bots obey that or their name.
	command = lazyPattern(`(?im)^[\s>]*/[a-z_-]+(\s|$)|^\s*bors\s|@[\w-]*(bot|bors|mergify|mergifyio|copilot|claude|codex)\b`)
)

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func hasCommands(fields map[string]json.RawMessage) bool {
	for name := range fields {
		if command().MatchString(strings.ReplaceAll(stringField(fields, name), "\r", "")) {
			return true
		}
	}
	return false
}

func (p *Proxy) restCall(ctx context.Context, r *request, fields map[string]json.RawMessage) (call string, about pull) {
	path := r.url.EscapedPath()
	if route := pullRoute().FindStringSubmatch(path); route != nil {
		about.repo = strings.TrimPrefix(route[1]+"/"+route[2], "/")
		if route[3] == "" {
			about.branch = headBranch(stringField(fields, "head"), route[2])
			return "open", about
		}
		about.branch = p.pullBranch(ctx, r, strings.TrimSuffix(path, "issues/"+route[3]+"/comments")+"pulls/"+route[3], route[2])
		return "comment", about
	}
	route := mergeRoute().FindStringSubmatch(path)
	if route == nil {
		return "", about
	}
	project := route[1] + "/api/v4/projects/" + route[2]
	about.repo = strings.TrimPrefix(route[1]+"/"+p.projectPath(ctx, r, project, route[2]), "/")
	if route[3] == "" {
		about.branch = stringField(fields, "source_branch")
		return "open", about
	}
	about.branch = p.mergeRequestBranch(ctx, r, project+"/merge_requests/"+route[3])
	return "comment", about
}

// headBranch reads "branch" or "owner:branch". Another owner means a fork.
func headBranch(head, repo string) string {
	owner, branch, named := strings.Cut(head, ":")
	if !named {
		return head
	} else if strings.HasPrefix(strings.ToLower(repo), strings.ToLower(owner)+"/") {
		return branch
	}
	return ""
}

// ownsBranch reports whether the actor created a call's branch through escrow,
// or the task pushed to it. In an atomic task a staged push counts.
func (d *Door) ownsBranch(ctx context.Context, record *ledger.Record, n notes) (bool, error) {
	if n.ForgeRepo == "" || n.ForgeBranch == "" {
		return false, nil
	}
	pushes, err := d.boundary.Ledger().Records(ctx, ledger.Filter{
		Actor: record.Actor.Name, Repo: text.Raw(n.ForgeRepo), Target: text.Raw("refs/heads/" + n.ForgeBranch),
		States: []ledger.State{ledger.Released, ledger.Held, ledger.Admitted},
	})
	if err != nil {
		return false, fmt.Errorf("cannot tell whose branch it is: %w", err)
	}
	own := false
	for _, push := range pushes {
		ofTask := push.Task != "" && push.Task == record.Task
		if push.Kind == facts.KindPush && (push.State == ledger.Released || ofTask && push.Group != "") {
			own = push.Content != "" && (own || ofTask || push.From == "")
		}
	}
	return own, nil
}
