package outbox

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
)

const (
	lookupWait  = 20 * time.Second
	mostLookup  = 4 << 20
	longestNode = 64
)

// ask makes a read of escrow's own at the forge that a request is for, and
// decodes the answer. The read is judged and logged like one of the task's.
// It leaves result as it is if anything fails.
func (p *Proxy) ask(ctx context.Context, about *request, path string, query any, result any) {
	target, err := url.Parse(about.place().Origin().String() + path)
	if err != nil {
		return
	}
	r := &request{method: http.MethodGet, url: target, notes: about.notes,
		header: http.Header{"Accept": {"application/json"}, "User-Agent": {"git-escrow"}}}
	r.notes.Told, r.notes.Secrets = facts.Told{}, nil // they are of the other request
	if query != nil {
		r.method = http.MethodPost
		r.header.Set("Content-Type", "application/json")
		r.body, _ = json.Marshal(query)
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

// pullHead returns where the head of a pull request on GitHub or Gitea is.
func (p *Proxy) pullHead(ctx context.Context, r *request, path string) (repo, branch string) {
	var pull struct {
		Head struct {
			Ref  string
			Repo struct {
				FullName string `json:"full_name"`
			}
		}
	}
	p.ask(ctx, r, path, nil, &pull)
	return pull.Head.Repo.FullName, pull.Head.Ref
}

// isIssue reports whether a number on GitHub or Gitea is that of an issue. Pull requests share its route.
func (p *Proxy) isIssue(ctx context.Context, r *request, path string) bool {
	var issue struct {
		Number int
		Pull   *struct{} `json:"pull_request"`
	}
	p.ask(ctx, r, path, nil, &issue)
	return issue.Number > 0 && issue.Pull == nil
}

// projectPath returns the path of a GitLab project that is given by its path or its number.
func (p *Proxy) projectPath(ctx context.Context, r *request, path, id string) string {
	if strings.Trim(id, "0123456789") != "" {
		return unescape(id)
	}
	var project struct {
		Path string `json:"path_with_namespace"`
	}
	p.ask(ctx, r, path, nil, &project)
	return project.Path
}

func (p *Proxy) mergeRequestBranch(ctx context.Context, r *request, path string) string {
	var merge struct {
		Branch string `json:"source_branch"`
		Source int64  `json:"source_project_id"`
		Target int64  `json:"target_project_id"`
	}
	if p.ask(ctx, r, path, nil, &merge); merge.Source != merge.Target {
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
func (p *Proxy) graphQLCall(ctx context.Context, r *request, mutation string, input map[string]json.RawMessage) (string, pull) {
	id := stringField(input, map[string]string{"createPullRequest": "repositoryId", "addComment": "subjectId"}[mutation])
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
	p.ask(ctx, r, r.url.EscapedPath(), map[string]any{"query": nodeQuery, "variables": map[string]string{"id": id}}, &answer)
	node := answer.Data.Node
	if mutation == "createPullRequest" {
		return "open", pullFrom(node.NameWithOwner, stringField(input, "headRefName"))
	}
	return "comment", pull{repo: node.Repository.NameWithOwner, from: node.HeadRepository.NameWithOwner, branch: node.HeadRefName, issue: node.Type == "Issue"}
}
