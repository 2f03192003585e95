package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

type github struct{ hub }

// QueuePrefix starts the refs of the merge queue of a branch, on GitHub.
func QueuePrefix(branch string) string { return "refs/heads/gh-readonly-queue/" + branch + "/" }

func (g *github) LinkTo(commit, path string, line int) string {
	return g.web + "/blob/" + commit + "/" + escapePath(path) + "?plain=1" + anchor(line)
}

func (g *github) Approvals(ctx context.Context, pr PullRequest) ([]User, error) {
	return g.approvals(ctx, pr, func(ctx context.Context, pr PullRequest) ([]event, error) {
		return list[event](ctx, g.api, fmt.Sprintf("%s/issues/%d/events", g.repo, pr.Number), nil)
	})
}

func (g *github) Pushers(ctx context.Context, pr PullRequest) (users []User, err error) {
	path := "/repos/" + escapePath(cmp.Or(pr.Fork, g.name)) + "/activity"
	pushes, err := list[struct{ Actor hubUser }](ctx, g.api, path, url.Values{"ref": {"refs/heads/" + pr.Branch}})
	for _, push := range pushes {
		users = append(users, push.Actor.user())
	}
	return users, err
}

func (g *github) Gaps(ctx context.Context, w Wanted) ([]Gap, error) {
	return collect(ctx, w, g.rulesetGaps, g.tokenGap, func(ctx context.Context, w Wanted) ([]Gap, error) {
		return g.webhookGap(ctx, w, object{"name": "web", "events": []string{"pull_request", "pull_request_review", "merge_group", "status"}})
	})
}

const (
	mergeRuleset = "git-escrow: merges"
	tagRuleset   = "git-escrow: tags"
	adminRole    = 5
)

type ruleset struct {
	ID                        int64
	Name, Target, Enforcement string
	SourceType                string `json:"source_type"`
	// Bypass is nil for a token that may not see it.
	Bypass *[]struct {
		ID   int64  `json:"actor_id"`
		Type string `json:"actor_type"`
	} `json:"bypass_actors"`
	Conditions struct {
		RefName struct{ Include, Exclude []string } `json:"ref_name"`
	}
	Rules []struct {
		Type       string
		Parameters struct {
			Checks []struct{ Context string } `json:"required_status_checks"`
		}
	}
}

func (r ruleset) covers(target string, names ...string) bool {
	refs := r.Conditions.RefName
	return r.Target == target && r.Enforcement == "active" && r.Bypass != nil && len(refs.Exclude) == 0 &&
		slices.ContainsFunc(refs.Include, func(name string) bool { return name == "~ALL" || slices.Contains(names, name) })
}

func (r ruleset) guardsMerges(branch string) bool {
	for _, rule := range r.Rules {
		for _, check := range rule.Parameters.Checks {
			if rule.Type == "required_status_checks" && check.Context == CheckName {
				return r.covers("branch", "~DEFAULT_BRANCH", "refs/heads/"+branch) && len(*r.Bypass) == 0
			}
		}
	}
	return false
}

// guardsTags lets admins name who else may pass, short of a whole role.
func (r ruleset) guardsTags() bool {
	if !r.covers("tag") {
		return false
	}
	for _, actor := range *r.Bypass {
		if actor.Type == "RepositoryRole" && actor.ID != adminRole {
			return false
		}
	}
	has := map[string]bool{}
	for _, rule := range r.Rules {
		has[rule.Type] = true
	}
	return has["creation"] && has["update"]
}

func (g *github) rulesetGaps(ctx context.Context, w Wanted) (gaps []Gap, err error) {
	all, err := list[ruleset](ctx, g.api, g.repo+"/rulesets", nil)
	for i := 0; err == nil && i < len(all); i++ { // the list has no rules
		err = g.get(ctx, fmt.Sprintf("%s/rulesets/%d", g.repo, all[i].ID), &all[i])
	}
	if err != nil {
		return nil, err
	}
	write := func(name, target, refs string, bypass []object, rules ...object) func(context.Context) error {
		method, path := http.MethodPost, g.repo+"/rulesets"
		if i := slices.IndexFunc(all, func(r ruleset) bool { return r.Name == name && r.SourceType == "Repository" }); i >= 0 {
			method, path = http.MethodPut, fmt.Sprintf("%s/%d", path, all[i].ID)
		}
		return g.later(method, path, object{
			"name": name, "target": target, "enforcement": "active", "bypass_actors": bypass, "rules": rules,
			"conditions": object{"ref_name": object{"include": []string{refs}, "exclude": []string{}}},
		})
	}
	if !slices.ContainsFunc(all, func(r ruleset) bool { return r.guardsMerges(w.Branch) }) {
		gaps = append(gaps, Gap{
			Merges, w.notRequired(), fmt.Sprintf("require the check %s for %q, of admins too, in the ruleset %q", CheckName, w.Branch, mergeRuleset),
			write(mergeRuleset, "branch", "~DEFAULT_BRANCH", []object{}, object{"type": "required_status_checks", "parameters": object{
				"required_status_checks": []object{{"context": CheckName}}, "strict_required_status_checks_policy": false,
			}}),
		})
	}
	if !slices.ContainsFunc(all, ruleset.guardsTags) {
		admins := []object{{"actor_type": "RepositoryRole", "actor_id": adminRole, "bypass_mode": "always"}}
		gaps = append(gaps, Gap{
			Tags, anyoneTags, fmt.Sprintf("let only admins make and move tags, in the ruleset %q", tagRuleset),
			write(tagRuleset, "tag", "~ALL", admins, object{"type": "creation"}, object{"type": "update"}),
		})
	}
	return gaps, nil
}

// tokenGap finds whether any job's code could set the check, with no change that the policy would see.
func (g *github) tokenGap(ctx context.Context, _ Wanted) ([]Gap, error) {
	var jobs struct {
		Token string `json:"default_workflow_permissions"`
	}
	path := g.repo + "/actions/permissions/workflow"
	if err := g.get(ctx, path, &jobs); err != nil || jobs.Token == "read" {
		return nil, err
	}
	return []Gap{{
		Merges, "a job with no permissions block can set the check", "give a read-only token to jobs that have no permissions block",
		g.later(http.MethodPut, path, object{"default_workflow_permissions": "read"}),
	}}, nil
}
