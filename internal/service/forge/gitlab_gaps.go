package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// GitLab's levels of access.
const (
	nobody     = 0
	maintainer = 40
)

type access struct {
	Level *int  `json:"access_level"`
	User  int64 `json:"user_id"`
	Group int64 `json:"group_id"`
	Key   int64 `json:"deploy_key_id"`
}

func (a access) isRole() bool { return a.Level != nil && a.User == 0 && a.Group == 0 && a.Key == 0 }

// A protection is a rule for branches or for tags. Of several that match, the most lenient counts.
type protection struct {
	Name   string
	Push   []access `json:"push_access_levels"`
	Create []access `json:"create_access_levels"`
}

func (p protection) matches(name string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(p.Name), `\*`, ".*") + "$").MatchString(name)
}

func (g *gitlab) protections(ctx context.Context, branch string) ([]protection, error) {
	all, err := list[protection](ctx, g.api, g.project+"/protected_branches", nil)
	return slices.DeleteFunc(all, func(p protection) bool { return !p.matches(branch) }), err
}

func (g *gitlab) ProtectsBranch(ctx context.Context, branch string) (bool, error) {
	matching, err := g.protections(ctx, branch)
	return len(matching) > 0, err
}

func (g *gitlab) Gaps(ctx context.Context, w Wanted) ([]Gap, error) {
	return collect(ctx, w, g.checkGaps, g.pushGaps, g.tagGaps, g.webhookGap)
}

// checkGaps wants an external status check. A lower tier can only require the
// pipeline, which passes without escrow's status if that comes late or never.
func (g *gitlab) checkGaps(ctx context.Context, w Wanted) (gaps []Gap, err error) {
	var p labProject
	if err := g.get(ctx, g.project, &p); err != nil {
		return nil, err
	}
	check, licensed, err := g.statusCheck(ctx, g.project+"/external_status_checks")
	switch {
	case err != nil:
		return nil, err
	case !licensed:
		if !p.Pipelines || p.Skipped {
			gaps = append(gaps, Gap{
				Merges, "a merge does not wait for its pipeline", "let a merge wait for its pipeline, which the check " + CheckName + " joins",
				g.later(http.MethodPut, g.project, object{"only_allow_merge_if_pipeline_succeeds": true, "allow_merge_on_skipped_pipeline": false}),
			})
		}
		return append(gaps, Gap{Part: Merges, Fault: "this tier of GitLab cannot require a check by its name, so a merge may pass while escrow is away"}), nil
	case check == nil:
		gaps = append(gaps, Gap{
			Merges, w.notRequired(), "add the external status check " + CheckName,
			g.later(http.MethodPost, g.project+"/external_status_checks", object{"name": CheckName, "external_url": cmp.Or(w.Webhook, g.web), "shared_secret": w.Secret}),
		})
	case len(check.Branches) > 0 && !slices.Contains(check.Branches, struct{ Name string }{w.Branch}):
		gaps = append(gaps, Gap{Part: Merges, Fault: fmt.Sprintf("the external status check %s leaves out %q", CheckName, w.Branch)})
	}
	if !p.Checks {
		gaps = append(gaps, Gap{
			Merges, w.notRequired(), "let a merge wait for all external status checks",
			g.later(http.MethodPut, g.project, object{"only_allow_merge_if_all_status_checks_passed": true}),
		})
	}
	return gaps, nil
}

// pushGaps leaves a rule that exists to a person: the API of most tiers can only
// change one by deleting it, which would leave the branch open for a moment.
func (g *gitlab) pushGaps(ctx context.Context, w Wanted) (gaps []Gap, err error) {
	matching, err := g.protections(ctx, w.Branch)
	if err != nil {
		return nil, err
	} else if len(matching) == 0 {
		return []Gap{{
			Merges, w.notRequired(), fmt.Sprintf("protect %q, and allow no direct push to it", w.Branch),
			g.later(http.MethodPost, g.project+"/protected_branches", object{"name": w.Branch, "push_access_level": nobody}),
		}}, nil
	}
	for _, p := range matching {
		if slices.ContainsFunc(p.Push, func(a access) bool { return !a.isRole() || *a.Level != nobody }) {
			gaps = append(gaps, Gap{Part: Merges, Fault: fmt.Sprintf("the protected branch %q takes direct pushes, until \"Allowed to push and merge\" is \"No one\"", p.Name)})
		}
	}
	return gaps, nil
}

func (g *gitlab) tagGaps(ctx context.Context, _ Wanted) (gaps []Gap, err error) {
	all, err := list[protection](ctx, g.api, g.project+"/protected_tags", nil)
	if err != nil {
		return nil, err
	}
	for _, p := range all {
		if slices.ContainsFunc(p.Create, func(a access) bool { return a.isRole() && *a.Level != nobody && *a.Level < maintainer }) {
			gaps = append(gaps, Gap{Part: Tags, Fault: fmt.Sprintf("any developer can make the protected tags %q", p.Name)})
		}
	}
	if !slices.ContainsFunc(all, func(p protection) bool { return p.Name == "*" }) {
		gaps = append(gaps, Gap{
			Tags, anyoneTags, "let only maintainers make tags, whose pipelines then all get the protected variables",
			g.later(http.MethodPost, g.project+"/protected_tags", object{"name": "*", "create_access_level": maintainer}),
		})
	}
	return gaps, nil
}

func (g *gitlab) webhookGap(ctx context.Context, w Wanted) ([]Gap, error) {
	if w.Webhook == "" {
		return nil, nil
	}
	type hook struct{ URL string }
	hooks, err := list[hook](ctx, g.api, g.project+"/hooks", url.Values{})
	if err != nil || slices.Contains(hooks, hook{w.Webhook}) {
		return nil, err
	}
	return []Gap{w.eventsGap(g.later(http.MethodPost, g.project+"/hooks", object{
		"url": w.Webhook, "token": w.Secret, "merge_requests_events": true, "pipeline_events": true, "push_events": false,
	}))}, nil
}
