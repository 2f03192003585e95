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
	from   string // the path of the repository that has its head
	branch string // its head
	issue  bool   // it turned out to be an issue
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
	r.notes.Forge = &facts.ForgeCall{Call: call, Branch: shownName(about.branch), Issue: about.issue}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		r.notes.Forge.Fields = append(r.notes.Forge.Fields, shownName(name))
	}
	for _, m := range remotes {
		if strings.EqualFold(m.path, about.repo) && r.notes.Forge.Remote == "" {
			r.notes.Forge.Remote = m.name
		}
		if strings.EqualFold(m.path, about.from) {
			r.notes.HeadRepos, r.notes.HeadBranch = append(r.notes.HeadRepos, m.repo), about.branch
		}
	}
}

var (
	// GitHub's and Gitea's routes: the forge's own prefix, the repository, and a number for a comment.
	pullRoute = lazyPattern(`^(?:((?:/[\w.-]+)*)/api/v[13])?/repos/([\w.-]+/[\w.-]+)/(?:pulls|issues/(\d{1,9})/comments)$`)
	// GitLab's, where a project is a number or an escaped path.
	mergeRoute = lazyPattern(`^((?:/[\w.-]+)*)/api/v4/projects/((?:[\w.-]|%2[fF])+)/merge_requests(?:/(\d{1,9})/notes)?$`)
)

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// mayBeForgeAPI reports whether a path has a segment that the routes of repositories and groups have.
func mayBeForgeAPI(segments []string) bool {
	return slices.ContainsFunc([]string{"repos", "repositories", "projects", "groups"}, func(word string) bool { return slices.Contains(segments, word) })
}

func (p *Proxy) restCall(ctx context.Context, r *request, fields map[string]json.RawMessage) (call string, about pull) {
	path := r.url.EscapedPath()
	if route := pullRoute().FindStringSubmatch(path); route != nil {
		prefix, repo, number := route[1], route[2], route[3]
		if call, about = "open", pullFrom(repo, stringField(fields, "head")); number != "" {
			call = "comment"
			about.from, about.branch = p.pullHead(ctx, r, strings.TrimSuffix(path, "issues/"+number+"/comments")+"pulls/"+number)
			about.issue = about.branch == "" && p.isIssue(ctx, r, strings.TrimSuffix(path, "/comments"))
		}
		about.repo, about.from = underPrefix(prefix, about.repo), underPrefix(prefix, about.from)
	} else if route := mergeRoute().FindStringSubmatch(path); route != nil {
		prefix, project, number := route[1], route[1]+"/api/v4/projects/"+route[2], route[3]
		repo := underPrefix(prefix, p.projectPath(ctx, r, project, route[2]))
		if call, about = "open", (pull{repo: repo, from: repo, branch: stringField(fields, "source_branch")}); number != "" {
			call, about.branch = "comment", p.mergeRequestBranch(ctx, r, project+"/merge_requests/"+number)
		}
	}
	return call, about
}

// underPrefix returns a repository's path on a forge that may be served under a prefix.
func underPrefix(prefix, repo string) string { return strings.TrimPrefix(prefix+"/"+repo, "/") }

// pullFrom reads a head of the form "branch", or "owner:branch" for a fork of the same name.
func pullFrom(repo, head string) pull {
	owner, branch, named := strings.Cut(head, ":")
	if !named {
		return pull{repo: repo, from: repo, branch: head}
	}
	_, name, _ := strings.Cut(repo, "/")
	return pull{repo: repo, from: owner + "/" + name, branch: branch}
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
