package forge

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type gitea struct{ hub }

func (g *gitea) LinkTo(commit, path string, line int) string {
	return g.web + "/src/commit/" + commit + "/" + escapePath(path) + "?display=source" + anchor(line)
}

func (g *gitea) history(ctx context.Context, pr PullRequest) ([]event, error) {
	return list[event](ctx, g.api, fmt.Sprintf("%s/issues/%d/timeline", g.repo, pr.Number), nil)
}

func (g *gitea) Approvals(ctx context.Context, pr PullRequest) ([]User, error) {
	return g.approvals(ctx, pr, g.history)
}

func (g *gitea) Pushers(ctx context.Context, pr PullRequest) (users []User, err error) {
	events, err := g.history(ctx, pr)
	for _, e := range events {
		if e.Type == "pull_push" {
			users = append(users, e.User.user())
		}
	}
	return users, err
}

func (g *gitea) Gaps(ctx context.Context, w Wanted) ([]Gap, error) {
	return collect(ctx, w, g.mergeGap, g.tagGap, func(ctx context.Context, w Wanted) ([]Gap, error) {
		return g.webhookGap(ctx, w, object{"type": "gitea", "events": []string{"pull_request", "status"}})
	})
}

func collect(ctx context.Context, w Wanted, finders ...func(context.Context, Wanted) ([]Gap, error)) (all []Gap, err error) {
	for _, find := range finders {
		gaps, err := find(ctx, w)
		if err != nil {
			return nil, err
		}
		all = append(all, gaps...)
	}
	return all, nil
}

// mergeGap looks at the one rule that Gitea applies to the branch. A push is
// not subject to its checks, so the rule must allow none.
func (g *gitea) mergeGap(ctx context.Context, w Wanted) ([]Gap, error) {
	var branch struct {
		Protected bool
		Rule      string `json:"effective_branch_protection_name"`
	}
	if err := g.get(ctx, g.repo+"/branches/"+escapePath(w.Branch), &branch); err != nil {
		return nil, err
	}
	var rule struct {
		Push          bool     `json:"enable_push"`
		Checks        bool     `json:"enable_status_check"`
		Contexts      []string `json:"status_check_contexts"`
		Unprotected   string   `json:"unprotected_file_patterns"`
		BindsAdmins   bool     `json:"block_admin_merge_override"`
		AppliesAdmins bool     `json:"apply_to_admins"` // Forgejo's name for it
	}
	method, path := http.MethodPost, g.repo+"/branch_protections"
	if branch.Protected {
		method, path = http.MethodPatch, path+"/"+url.PathEscape(branch.Rule)
		if err := g.get(ctx, path, &rule); err != nil {
			return nil, err
		}
	}
	listed := slices.Contains(rule.Contexts, CheckName)
	if listed && rule.Checks && !rule.Push && rule.Unprotected == "" && (rule.BindsAdmins || rule.AppliesAdmins) {
		return nil, nil
	}
	if !rule.Checks {
		rule.Contexts = nil // they were not required, and stay so
	}
	if !rule.Checks || !listed {
		rule.Contexts = append(rule.Contexts, CheckName)
	}
	change := fmt.Sprintf("require the check %s for %q, of admins too, and allow no direct push to it", CheckName, w.Branch)
	if branch.Protected {
		change += fmt.Sprintf(", in the branch rule %q", branch.Rule)
	}
	return []Gap{{Merges, w.notRequired(), change, g.later(method, path, object{
		"rule_name": w.Branch, "enable_push": false, "enable_status_check": true, "status_check_contexts": rule.Contexts,
		"unprotected_file_patterns": "", "block_admin_merge_override": true, "apply_to_admins": true,
	})}}, nil
}

// tagGap wants a rule for every tag, since the API makes tags without a hook.
// Each rule that matches a tag lets its own people make it.
func (g *gitea) tagGap(ctx context.Context, w Wanted) (gaps []Gap, err error) {
	var rules []struct {
		Pattern string   `json:"name_pattern"`
		Users   []string `json:"whitelist_usernames"`
	}
	if err := g.get(ctx, g.repo+"/tag_protections", &rules); err != nil {
		return nil, err
	}
	covered := false
	for _, rule := range rules {
		covered = covered || slices.Contains([]string{"*", "**", "/.*/"}, rule.Pattern)
		if i := slices.IndexFunc(rule.Users, w.Agent); i >= 0 {
			gaps = append(gaps, Gap{Part: Tags, Fault: fmt.Sprintf("the rule for the tags %q lets the agent %q make them", rule.Pattern, rule.Users[i])})
		}
	}
	if !covered {
		gaps = append(gaps, Gap{
			Tags, anyoneTags, "let only " + strings.Join(w.Taggers, " and ") + " make tags",
			g.later(http.MethodPost, g.repo+"/tag_protections", object{"name_pattern": "/.*/", "whitelist_usernames": w.Taggers}),
		})
	}
	return gaps, nil
}
