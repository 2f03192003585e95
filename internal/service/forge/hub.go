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

// A hub is the part of GitHub's API that Gitea shares.
type hub struct {
	api
	web  string
	name string // OWNER/NAME
	repo string // its path in the API
}

type hubUser struct {
	ID          int64
	Login, Type string
}

// user takes a negative id for one of Gitea's built-in accounts.
func (u hubUser) user() User { return User{ID: u.ID, Login: u.Login, Bot: u.Type == "Bot" || u.ID < 0} }

func (h hub) DefaultBranch(ctx context.Context) (string, error) {
	var repo struct {
		DefaultBranch string `json:"default_branch"`
	}
	err := h.get(ctx, h.repo, &repo)
	return orNoBranch(repo.DefaultBranch, h.web, err)
}

func orNoBranch(branch, web string, err error) (string, error) {
	if err == nil && branch == "" {
		err = fmt.Errorf("%s has no default branch; push one first", web)
	}
	return branch, err
}

func (h hub) User(ctx context.Context, login string) (User, error) {
	var u hubUser
	if login == "" {
		err := h.get(ctx, "/user", &u)
		return u.user(), err
	}
	found, err := h.find(ctx, "/users/"+url.PathEscape(login), &u)
	if !found && err == nil {
		err = fmt.Errorf("%s has no user %q", h.host, login)
	}
	return u.user(), err
}

func (h hub) HasFile(ctx context.Context, branch, path string) (bool, error) {
	return h.find(ctx, h.repo+"/contents/"+escapePath(path)+"?ref="+url.QueryEscape(branch), nil)
}

func (h hub) ProtectsBranch(ctx context.Context, branch string) (bool, error) {
	var b struct{ Protected bool }
	_, err := h.find(ctx, h.repo+"/branches/"+escapePath(branch), &b)
	return b.Protected, err
}

func (h hub) PullRequests(ctx context.Context, base string) (open []PullRequest, err error) {
	type end struct {
		Ref, SHA string
		Repo     struct {
			FullName string `json:"full_name"`
		}
	}
	all, err := list[struct {
		Number     int
		User       hubUser
		Head, Base end
	}](ctx, h.api, h.repo+"/pulls", url.Values{"state": {"open"}})
	for _, p := range all {
		pr := PullRequest{Number: p.Number, Ref: fmt.Sprintf("refs/pull/%d/head", p.Number), Head: p.Head.SHA, Author: p.User.user(), Branch: p.Head.Ref}
		if !strings.EqualFold(p.Head.Repo.FullName, h.name) {
			pr.Fork = p.Head.Repo.FullName
		}
		if p.Base.Ref == base {
			open = append(open, pr)
		}
	}
	return open, err
}

// An event is an entry in a pull request's history.
type event struct {
	Event, Type string // GitHub's name for its kind, and Gitea's
	User        hubUser
	CreatedAt   time.Time `json:"created_at"`
}

// approvals takes each user's last word. One from before the base changed was about another diff.
func (h hub) approvals(ctx context.Context, pr PullRequest, history func(context.Context, PullRequest) ([]event, error)) (users []User, err error) {
	type review struct {
		User        hubUser
		State       string
		Dismissed   bool
		CommitID    string    `json:"commit_id"`
		SubmittedAt time.Time `json:"submitted_at"`
	}
	reviews, err := list[review](ctx, h.api, fmt.Sprintf("%s/pulls/%d/reviews", h.repo, pr.Number), nil)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(reviews, func(a, b review) int { return a.SubmittedAt.Compare(b.SubmittedAt) })
	var last []review
	for _, r := range reviews {
		if slices.Contains([]string{"COMMENTED", "COMMENT", "PENDING", "REQUEST_REVIEW"}, r.State) {
			continue
		}
		last = slices.DeleteFunc(last, func(earlier review) bool { return earlier.User.ID == r.User.ID })
		if r.State == "APPROVED" && !r.Dismissed && r.CommitID == pr.Head {
			last = append(last, r)
		}
	}
	if len(last) == 0 {
		return nil, nil
	}
	events, err := history(ctx, pr)
	if err != nil {
		return nil, err
	}
	rebased := []string{"base_ref_changed", "automatic_base_change_succeeded", "change_target_branch"}
	for _, r := range last {
		if !slices.ContainsFunc(events, func(e event) bool {
			return slices.Contains(rebased, e.Event+e.Type) && !e.CreatedAt.Before(r.SubmittedAt)
		}) {
			users = append(users, r.User.user())
		}
	}
	return users, nil
}

func (h hub) status(ctx context.Context, pr PullRequest) (Status, error) {
	var now struct {
		Statuses []struct {
			Context, Description string
			State, Status        State // GitHub's name for it, and Gitea's
		}
	}
	err := h.get(ctx, h.repo+"/commits/"+url.PathEscape(pr.Head)+"/status?per_page=100", &now)
	for _, is := range now.Statuses {
		if is.Context == CheckName {
			return Status{State: is.State + is.Status, Description: is.Description}, err
		}
	}
	return Status{}, err
}

func (h hub) Passes(ctx context.Context, pr PullRequest) (bool, error) {
	now, err := h.status(ctx, pr)
	return now.State == Success, err
}

func (h hub) Report(ctx context.Context, pr PullRequest, s Status) error {
	if now, err := h.status(ctx, pr); err != nil || now.State == s.State && now.Description == s.description() {
		return err
	}
	body := object{"context": CheckName, "state": s.State, "description": s.description()}
	if s.Link != "" {
		body["target_url"] = s.Link
	}
	return h.call(ctx, http.MethodPost, h.repo+"/statuses/"+pr.Head, body, nil)
}

func (h hub) Comment(ctx context.Context, pr PullRequest, body string, create bool) error {
	t := thread{add: fmt.Sprintf("%s/issues/%d/comments", h.repo, pr.Number), edit: h.repo + "/issues/comments", method: http.MethodPatch}
	all, err := list[struct {
		ID   int64
		User hubUser
		Body string
	}](ctx, h.api, t.add, nil)
	if err != nil {
		return err
	}
	for _, c := range all {
		t.comments = append(t.comments, comment{c.ID, c.User.user(), c.Body})
	}
	return t.keep(ctx, h.api, h.User, body, create)
}

// webhookGap finds whether the forge sends events. A forge never tells a webhook's
// secret, so the address names the secret that it was made with.
func (h hub) webhookGap(ctx context.Context, w Wanted, hook object) ([]Gap, error) {
	if w.Webhook == "" {
		return nil, nil
	}
	hooks, err := list[struct {
		Active bool
		Config struct{ URL string }
	}](ctx, h.api, h.repo+"/hooks", nil)
	if err != nil {
		return nil, err
	}
	for _, has := range hooks {
		if has.Active && has.Config.URL == w.Webhook {
			return nil, nil
		}
	}
	hook["active"], hook["config"] = true, object{"url": w.Webhook, "content_type": "json", "secret": w.Secret}
	return []Gap{w.eventsGap(h.later(http.MethodPost, h.repo+"/hooks", hook))}, nil
}

func (w Wanted) eventsGap(add func(context.Context) error) Gap {
	return Gap{Events, "the forge sends escrow no events", "add a webhook to " + w.Webhook, add}
}

func (w Wanted) notRequired() string {
	return fmt.Sprintf("%q can be changed without the check %s", w.Branch, CheckName)
}

const anyoneTags = "any writer can make a tag"
