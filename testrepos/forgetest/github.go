package forgetest

import (
	"fmt"
	"slices"
)

func (f *Forge) github() {
	const api, repo = "/api/v3", "/api/v3/repos/team/app"
	f.Settings["default_workflow_permissions"] = "write"
	f.route("GET "+api+"/user", "", func(call) any { return f.user(Users[0]) })
	f.route("GET "+api+"/users/{login}", "", func(c call) any {
		if !slices.Contains(Users, c.PathValue("login")) {
			return nil
		}
		return f.user(c.PathValue("login"))
	})
	f.route("GET "+repo, "", func(call) any { return Object{"default_branch": "main"} })
	f.route("GET "+repo+"/contents/{path...}", "ref", f.file)
	f.route("GET "+repo+"/branches/{name...}", "", func(c call) any { return Object{"protected": c.PathValue("name") == "stable"} })
	f.route("GET "+repo+"/actions/permissions/workflow", "", func(call) any { return f.Settings })
	f.route("PUT "+repo+"/actions/permissions/workflow", "default_workflow_permissions can_approve_pull_request_reviews", f.set)
	f.collection(repo+"/hooks", "name config events active", func(hook Object) Object { return hook })

	const ruleset = "target bypass_actors conditions rules"
	f.collection(repo+"/rulesets", "name! enforcement! "+ruleset, func(r Object) Object {
		r["source_type"] = "Repository"
		return r
	})
	withRuleset := func(c call) any {
		i := slices.IndexFunc(f.Lists["rulesets"], func(r Object) bool { return fmt.Sprint(r["id"]) == c.PathValue("id") })
		for key, value := range c.body {
			f.Lists["rulesets"][i][key] = value
		}
		return f.Lists["rulesets"][i]
	}
	f.route("GET "+repo+"/rulesets/{id}", "", withRuleset)
	f.route("PUT "+repo+"/rulesets/{id}", "name enforcement "+ruleset, withRuleset)

	f.route("GET "+repo+"/pulls", "state base", func(call) any {
		return each(f.Pulls, func(p *Pull) Object {
			here := Object{"full_name": "team/app"}
			return Object{
				"number": p.Number, "user": f.user(p.Author), "base": Object{"ref": p.Base, "repo": here},
				"head": Object{"ref": fmt.Sprint("topic-", p.Number), "sha": p.Head, "repo": here},
			}
		})
	})
	f.route("GET "+repo+"/pulls/{n}/reviews", "", func(c call) any {
		return each(c.pull.reviews, func(r review) Object {
			return Object{"user": f.user(r.by), "commit_id": r.head, "submitted_at": r.at, "state": map[bool]string{true: "APPROVED", false: "CHANGES_REQUESTED"}[r.approves]}
		})
	})
	f.route("GET "+repo+"/activity", "ref after", func(c call) any {
		i := slices.IndexFunc(f.Pulls, func(p *Pull) bool { return c.FormValue("ref") == fmt.Sprint("refs/heads/topic-", p.Number) })
		return each(f.Pulls[i].pushes, func(push change) Object { return Object{"activity_type": "push", "actor": f.user(push.by)} })
	})
	f.route("GET "+repo+"/issues/{n}/events", "", func(c call) any {
		return each(c.pull.base, func(e change) Object { return Object{"event": "base_ref_changed", "created_at": e.at} })
	})
	f.route("GET "+repo+"/issues/{n}/comments", "", func(c call) any { return c.pull.Comments })
	f.route("POST "+repo+"/issues/{n}/comments", "body!", f.addComment)
	f.route("PATCH "+repo+"/issues/comments/{id}", "body!", f.editComment)
	f.route("GET "+repo+"/commits/{sha}/status", "", func(c call) any {
		return Object{"statuses": slices.DeleteFunc([]Object{f.Statuses[c.PathValue("sha")]}, func(o Object) bool { return o == nil })}
	})
	f.route("POST "+repo+"/statuses/{sha}", "state! target_url description context", func(c call) any {
		return f.setStatus(c, c.PathValue("sha"), "state", "error", "failure", "pending", "success")
	})
}
