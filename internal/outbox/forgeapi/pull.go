// Package forgeapi knows the APIs of GitHub, GitLab and Gitea: which calls concern
// a pull request, which text is a command to a bot, and which fields hold tokens.
package forgeapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/outbox/inspect"
)

// A Remote is a real remote of the task's checkout.
type Remote struct {
	Name, URL string
	Forge     string   // its URL at the forge, if git reaches it through a mirror or an alias
	Written   []string // as the checkout's settings have it
}

// Remotes are those of a task's remotes that may be on a forge.
type Remotes []remote

type remote struct {
	name    string
	repo    string // as actions name it
	place   config.Place
	written []string
	path    string // such as "owner/name"
}

// ParseRemotes leaves out the remotes that have no host.
func ParseRemotes(given []Remote) (remotes Remotes) {
	for _, r := range given {
		if place, err := config.ParsePlace(cmp.Or(r.Forge, r.URL)); err == nil && place.Host != "" && place.Scheme != "" {
			path := strings.TrimSuffix(strings.Trim(place.Path, "/"), ".git")
			remotes = append(remotes, remote{name: r.Name, repo: git.RepoName(r.URL), place: place, path: path, written: r.Written})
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

// At returns the remotes whose forge has its API at a place.
func (remotes Remotes) At(place config.Place) Remotes {
	return slices.DeleteFunc(slices.Clone(remotes), func(r remote) bool {
		api := place
		if r.place.Scheme != "http" && r.place.Scheme != "https" {
			api.Port = ""
		}
		return api.Authority() != r.webHost() && api.Authority() != "api."+r.webHost()
	})
}

// Named returns the name of the remote that git would reach over HTTP at a place, or "".
func (remotes Remotes) Named(place config.Place) string {
	for _, r := range remotes {
		if place.Authority() == r.webHost() && strings.EqualFold(strings.TrimSuffix(strings.Trim(place.Path, "/"), ".git"), r.path) {
			return r.name
		}
	}
	return ""
}

// A pull is a pull request, as a call would make it or as the forge reports it.
type pull struct {
	repo   string // the path of the repository that it is in
	from   string // the path of the repository that has its head
	branch string // its head
	issue  bool   // it turned out to be an issue
}

// A Call opens a pull request, or comments on one.
type Call struct {
	facts.ForgeCall
	HeadRepos  []string // the remotes that have its head, as actions name them
	HeadBranch string
}

// Identify says which pull request a request opens or comments on. Where the
// request gives only a number or an id, it asks the forge. It returns nil for
// any other request, which the ordinary rule then holds.
func (remotes Remotes) Identify(r *inspect.Request, content []byte, ask Ask) *Call {
	var call string
	var about pull
	mutation, fields, ok := r.GraphQL(content).Input()
	if ok {
		call, about = ask.graphQLCall(r.URL.EscapedPath(), mutation, fields)
	} else if fields, ok = r.Fields(content); ok {
		call, about = ask.restCall(r.URL.EscapedPath(), fields)
	}
	if call == "" {
		return nil
	}
	found := &Call{ForgeCall: facts.ForgeCall{Call: call, Branch: inspect.ShownName(about.branch), Issue: about.issue}}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		found.Fields = append(found.Fields, inspect.ShownName(name))
	}
	for _, m := range remotes {
		if strings.EqualFold(m.path, about.repo) && found.Remote == "" {
			found.Remote = m.name
		}
		if strings.EqualFold(m.path, about.from) {
			found.HeadRepos, found.HeadBranch = append(found.HeadRepos, m.repo), about.branch
		}
	}
	return found
}

var (
	// GitHub's and Gitea's routes: the forge's own prefix, the repository, and a number for a comment.
	pullRoute = match.Regexp(`^(?:((?:/[\w.-]+)*)/api/v[13])?/repos/([\w.-]+/[\w.-]+)/(?:pulls|issues/(\d{1,9})/comments)$`)
	// GitLab's, where a project is a number or an escaped path.
	mergeRoute = match.Regexp(`^((?:/[\w.-]+)*)/api/v4/projects/((?:[\w.-]|%2[fF])+)/merge_requests(?:/(\d{1,9})/notes)?$`)
)

// mayBeForgeAPI reports whether a path has a segment that the routes of repositories and groups have.
func mayBeForgeAPI(segments []string) bool {
	return slices.ContainsFunc([]string{"repos", "repositories", "projects", "groups"}, func(word string) bool { return slices.Contains(segments, word) })
}

func (ask Ask) restCall(path string, fields map[string]json.RawMessage) (call string, about pull) {
	if route := pullRoute().FindStringSubmatch(path); route != nil {
		prefix, repo, number := route[1], route[2], route[3]
		if call, about = "open", pullFrom(repo, inspect.StringField(fields, "head")); number != "" {
			call = "comment"
			about.from, about.branch = ask.pullHead(strings.TrimSuffix(path, "issues/"+number+"/comments") + "pulls/" + number)
			about.issue = about.branch == "" && ask.isIssue(strings.TrimSuffix(path, "/comments"))
		}
		about.repo, about.from = underPrefix(prefix, about.repo), underPrefix(prefix, about.from)
	} else if route := mergeRoute().FindStringSubmatch(path); route != nil {
		prefix, project, number := route[1], route[1]+"/api/v4/projects/"+route[2], route[3]
		repo := underPrefix(prefix, ask.projectPath(project, route[2]))
		if call, about = "open", (pull{repo: repo, from: repo, branch: inspect.StringField(fields, "source_branch")}); number != "" {
			call, about.branch = "comment", ask.mergeRequestBranch(project+"/merge_requests/"+number)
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

const longestNode = 64

// Ask reads a path at the forge, by POST if there is a query, and decodes the
// answer. It leaves result as it is if anything fails.
type Ask func(path string, query, result any)

// pullHead returns where the head of a pull request on GitHub or Gitea is.
func (ask Ask) pullHead(path string) (repo, branch string) {
	var pull struct {
		Head struct {
			Ref  string
			Repo struct {
				FullName string `json:"full_name"`
			}
		}
	}
	ask(path, nil, &pull)
	return pull.Head.Repo.FullName, pull.Head.Ref
}

// isIssue reports whether a number on GitHub or Gitea is that of an issue. Pull requests share its route.
func (ask Ask) isIssue(path string) bool {
	var issue struct {
		Number int
		Pull   *struct{} `json:"pull_request"`
	}
	ask(path, nil, &issue)
	return issue.Number > 0 && issue.Pull == nil
}

// projectPath returns the path of a GitLab project that is given by its path or its number.
func (ask Ask) projectPath(path, id string) string {
	if strings.Trim(id, "0123456789") != "" {
		return inspect.Unescape(id)
	}
	var project struct {
		Path string `json:"path_with_namespace"`
	}
	ask(path, nil, &project)
	return project.Path
}

func (ask Ask) mergeRequestBranch(path string) string {
	var merge struct {
		Branch string `json:"source_branch"`
		Source int64  `json:"source_project_id"`
		Target int64  `json:"target_project_id"`
	}
	if ask(path, nil, &merge); merge.Source != merge.Target {
		return ""
	}
	return merge.Branch
}

const nodeQuery = `query EscrowNode($id: ID!) { node(id: $id) {
  __typename
  ... on Repository { nameWithOwner }
  ... on PullRequest { headRefName headRepository { nameWithOwner } repository { nameWithOwner } }
} }`

// graphQLCall reads the two mutations of GitHub's with which gh opens and comments.
func (ask Ask) graphQLCall(path, mutation string, input map[string]json.RawMessage) (string, pull) {
	id := inspect.StringField(input, map[string]string{"createPullRequest": "repositoryId", "addComment": "subjectId"}[mutation])
	if id == "" || len(id) > longestNode {
		return "", pull{}
	}
	var answer struct {
		Data struct {
			Node struct {
				Type                       string `json:"__typename"`
				NameWithOwner, HeadRefName string
				Repository, HeadRepository struct{ NameWithOwner string }
			}
		}
	}
	ask(path, map[string]any{"query": nodeQuery, "variables": map[string]string{"id": id}}, &answer)
	node := answer.Data.Node
	if mutation == "createPullRequest" {
		return "open", pullFrom(node.NameWithOwner, inspect.StringField(input, "headRefName"))
	}
	return "comment", pull{repo: node.Repository.NameWithOwner, from: node.HeadRepository.NameWithOwner, branch: node.HeadRefName, issue: node.Type == "Issue"}
}
