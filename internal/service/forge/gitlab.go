package forge

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

type gitlab struct {
	api
	web     string
	project string // its path in the API
}

type labUser struct {
	ID       int64
	Username string
}

func (u labUser) user() User { return User{ID: u.ID, Login: u.Username} }

type labProject struct {
	DefaultBranch string `json:"default_branch"`
	Pipelines     bool   `json:"only_allow_merge_if_pipeline_succeeds"`
	Skipped       bool   `json:"allow_merge_on_skipped_pipeline"`
	Checks        bool   `json:"only_allow_merge_if_all_status_checks_passed"`
}

type mergeRequest struct {
	IID      int
	SHA      string
	Author   labUser
	Source   string `json:"source_branch"`
	Target   string `json:"target_branch"`
	SourceID int64  `json:"source_project_id"`
	TargetID int64  `json:"target_project_id"`
	Pipeline struct {
		ID        int64
		SHA, Ref  string
		ProjectID int64 `json:"project_id"`
	} `json:"head_pipeline"`
}

type note struct {
	ID     int64
	Body   string
	Author labUser
	System bool
}

func (g *gitlab) request(pr PullRequest) string {
	return fmt.Sprintf("%s/merge_requests/%d", g.project, pr.Number)
}

func (g *gitlab) LinkTo(commit, path string, line int) string {
	return g.web + "/-/blob/" + commit + "/" + escapePath(path) + "?plain=1" + anchor(line)
}

func (g *gitlab) DefaultBranch(ctx context.Context) (string, error) {
	var p labProject
	err := g.get(ctx, g.project, &p)
	return orNoBranch(p.DefaultBranch, g.web, err)
}

func (g *gitlab) User(ctx context.Context, login string) (User, error) {
	if login == "" {
		var me labUser
		err := g.get(ctx, "/user", &me)
		return me.user(), err
	}
	var found []labUser
	if err := g.get(ctx, "/users?username="+url.QueryEscape(login), &found); err != nil {
		return User{}, err
	} else if len(found) != 1 {
		return User{}, fmt.Errorf("%s has no user %q", g.host, login)
	}
	return found[0].user(), nil
}

func (g *gitlab) HasFile(ctx context.Context, branch, path string) (bool, error) {
	return g.find(ctx, g.project+"/repository/files/"+url.PathEscape(path)+"?ref="+url.QueryEscape(branch), nil)
}

func (g *gitlab) PullRequests(ctx context.Context, base string) (open []PullRequest, err error) {
	all, err := list[mergeRequest](ctx, g.api, g.project+"/merge_requests", url.Values{"state": {"opened"}, "target_branch": {base}})
	for _, m := range all {
		pr := PullRequest{Number: m.IID, Ref: fmt.Sprintf("refs/merge-requests/%d/head", m.IID), Head: m.SHA, Author: m.Author.user(), Branch: m.Source}
		if m.SourceID != m.TargetID {
			pr.Fork = fmt.Sprint(m.SourceID)
		}
		if m.Target == base {
			open = append(open, pr)
		}
	}
	return open, err
}

// Approvals goes by time, since GitLab does not say which commit was approved. A
// new head or base makes a new version, and only an approval after the newest counts.
func (g *gitlab) Approvals(ctx context.Context, pr PullRequest) (users []User, err error) {
	var approvals struct {
		By []struct {
			User labUser
			At   time.Time `json:"approved_at"`
		} `json:"approved_by"`
	}
	if err := g.get(ctx, g.request(pr)+"/approvals", &approvals); err != nil || len(approvals.By) == 0 {
		return nil, err
	}
	type version struct {
		ID   int64
		Head string    `json:"head_commit_sha"`
		At   time.Time `json:"created_at"`
	}
	versions, err := list[version](ctx, g.api, g.request(pr)+"/versions", nil)
	if err != nil || len(versions) == 0 {
		return nil, err
	}
	newest := slices.MaxFunc(versions, func(a, b version) int { return int(a.ID - b.ID) })
	for _, approval := range approvals.By {
		if newest.Head == pr.Head && !newest.At.IsZero() && approval.At.After(newest.At) {
			users = append(users, approval.User.user())
		}
	}
	return users, nil
}

func (g *gitlab) Pushers(ctx context.Context, pr PullRequest) (users []User, err error) {
	notes, err := list[note](ctx, g.api, g.request(pr)+"/notes", nil)
	for _, n := range notes {
		if first, _, _ := strings.Cut(n.Body, "\n"); n.System && strings.HasPrefix(first, "added ") && strings.Contains(first, " commit") {
			users = append(users, n.Author.user())
		}
	}
	return users, err
}

func (g *gitlab) Comment(ctx context.Context, pr PullRequest, body string, create bool) error {
	t := thread{add: g.request(pr) + "/notes", edit: g.request(pr) + "/notes", method: http.MethodPut}
	notes, err := list[note](ctx, g.api, t.add, nil)
	if err != nil {
		return err
	}
	for _, n := range notes {
		t.comments = append(t.comments, comment{n.ID, n.Author.user(), n.Body})
	}
	return t.keep(ctx, g.api, g.User, body, create)
}

type statusCheck struct {
	ID           int64
	Name, Status string
	Branches     []struct{ Name string } `json:"protected_branches"`
}

// statusCheck returns escrow's external status check, and whether the tier has such checks.
func (g *gitlab) statusCheck(ctx context.Context, path string) (ours *statusCheck, licensed bool, err error) {
	checks, err := list[statusCheck](ctx, g.api, path, nil)
	if refusedWith(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound) {
		return nil, false, nil
	}
	if i := slices.IndexFunc(checks, func(c statusCheck) bool { return c.Name == CheckName }); i >= 0 {
		ours = &checks[i]
	}
	return ours, err == nil, err
}

// A labStatus is the check as GitLab has it, and the way to set it.
type labStatus struct {
	state string
	words map[State]string
	path  string
	body  func(Status) object
}

func (g *gitlab) Passes(ctx context.Context, pr PullRequest) (bool, error) {
	now, err := g.status(ctx, pr)
	return err == nil && now.state == now.words[Success], err
}

// Report leaves a state alone that is right, since GitLab refuses to set it again.
func (g *gitlab) Report(ctx context.Context, pr PullRequest, s Status) error {
	now, err := g.status(ctx, pr)
	if err != nil || now.state == now.words[s.State] {
		return err
	}
	return g.call(ctx, http.MethodPost, now.path, now.body(s), nil)
}

func (g *gitlab) status(ctx context.Context, pr PullRequest) (labStatus, error) {
	check, _, err := g.statusCheck(ctx, g.request(pr)+"/status_checks")
	if err != nil {
		return labStatus{}, err
	} else if check == nil {
		return g.pipelineStatus(ctx, pr)
	}
	words := map[State]string{Pending: "pending", Success: "passed", Failure: "failed"}
	return labStatus{check.Status, words, g.request(pr) + "/status_check_responses", func(s Status) object {
		return object{"sha": pr.Head, "external_status_check_id": check.ID, "status": words[s.State]}
	}}, nil
}

// pipelineStatus is a status in the pipeline that the merge depends on, which may be of a trial merge.
func (g *gitlab) pipelineStatus(ctx context.Context, pr PullRequest) (now labStatus, err error) {
	var m mergeRequest
	if err := g.get(ctx, g.request(pr), &m); err != nil {
		return now, err
	} else if m.SHA != pr.Head {
		return now, fmt.Errorf("merge request %d has moved on", pr.Number)
	}
	commit, query, body := pr.Head, url.Values{"name": {CheckName}}, object{"name": CheckName, "ref": pr.Branch}
	if p := m.Pipeline; p.ID != 0 && p.ProjectID == m.TargetID && (p.SHA == pr.Head || strings.HasPrefix(p.Ref, "refs/merge-requests/")) {
		commit, body["pipeline_id"], body["ref"] = p.SHA, p.ID, p.Ref
		query.Set("pipeline_id", fmt.Sprint(p.ID))
	}
	now.path, now.words = g.project+"/statuses/"+url.PathEscape(commit), map[State]string{Pending: "pending", Success: "success", Failure: "failed"}
	now.body = func(s Status) object {
		if body["state"], body["description"] = now.words[s.State], s.description(); s.Link != "" {
			body["target_url"] = s.Link
		}
		return body
	}
	set, err := list[struct{ Status string }](ctx, g.api, g.project+"/repository/commits/"+url.PathEscape(commit)+"/statuses", query)
	if len(set) == 1 {
		now.state = set[0].Status
	}
	return now, err
}
