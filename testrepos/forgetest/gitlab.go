package forgetest

import (
	"cmp"
	"fmt"
	"slices"
)

// gitlab has every tier's routes. Set Refuses to "status_checks" for one below Ultimate.
func (f *Forge) gitlab() {
	const api, project = "/api/v4", "/api/v4/projects/team%2Fapp"
	const request = project + "/merge_requests/{n}"
	same := func(o Object) Object { return o }
	f.Settings["default_branch"] = "main"
	f.route("GET "+api+"/user", "", func(call) any { return f.user(Users[0]) })
	f.route("GET "+api+"/users", "username", func(c call) any {
		return each(slices.DeleteFunc(slices.Clone(Users), func(login string) bool { return login != c.FormValue("username") }), f.user)
	})
	f.route("GET "+project, "", func(call) any { return f.Settings })
	f.route("PUT "+project, "only_allow_merge_if_pipeline_succeeds allow_merge_on_skipped_pipeline only_allow_merge_if_all_status_checks_passed", f.set)
	f.route("GET "+project+"/repository/files/{path}", "ref!", f.file)
	f.collection(project+"/hooks", "url! token merge_requests_events pipeline_events push_events", same)
	f.collection(project+"/external_status_checks", "name! external_url! shared_secret protected_branch_ids", same)
	f.Lists["protected_branches"] = []Object{{"name": "stab*", "push_access_levels": []Object{{"access_level": 40}}}}
	f.collection(project+"/protected_branches", "name! push_access_level merge_access_level", func(o Object) Object {
		return Object{"name": o["name"], "push_access_levels": []Object{{"access_level": o["push_access_level"]}}}
	})
	f.collection(project+"/protected_tags", "name! create_access_level", func(o Object) Object {
		return Object{"name": o["name"], "create_access_levels": []Object{{"access_level": o["create_access_level"]}}}
	})

	describe := func(p *Pull) Object {
		return Object{
			"iid": p.Number, "sha": p.Head, "author": f.user(p.Author), "source_branch": fmt.Sprint("topic-", p.Number), "target_branch": p.Base,
			"source_project_id": 1, "target_project_id": 1,
		}
	}
	f.route("GET "+project+"/merge_requests", "state target_branch", func(call) any { return each(f.Pulls, describe) })
	f.route("GET "+request, "", func(c call) any {
		one := describe(c.pull)
		one["head_pipeline"] = Object{"id": 7, "project_id": 1, "sha": c.pull.Head, "ref": one["source_branch"]}
		return one
	})
	f.route("GET "+request+"/approvals", "", func(c call) any { // as in a tier where a push resets none
		var standing []review
		for _, r := range c.pull.reviews {
			if standing = slices.DeleteFunc(standing, func(earlier review) bool { return earlier.by == r.by }); r.approves {
				standing = append(standing, r)
			}
		}
		return Object{"approved_by": each(standing, func(r review) Object { return Object{"user": f.user(r.by), "approved_at": r.at} })}
	})
	f.route("GET "+request+"/versions", "", func(c call) any {
		return each(slices.Concat(c.pull.base, c.pull.pushes), func(v change) Object { return Object{"id": v.at.Unix(), "head_commit_sha": v.head, "created_at": v.at} })
	})
	f.route("GET "+request+"/notes", "", func(c call) any {
		return append(each(c.pull.pushes, func(push change) Object {
			return Object{"system": true, "author": f.user(push.by), "body": "added 1 commit\n"}
		}), c.pull.Comments...)
	})
	f.route("POST "+request+"/notes", "body!", f.addComment)
	f.route("PUT "+request+"/notes/{id}", "body", f.editComment)
	f.route("GET "+request+"/status_checks", "", func(c call) any {
		return each(f.Lists["external_status_checks"], func(check Object) Object {
			return Object{"id": check["id"], "name": check["name"], "status": cmp.Or[any](f.Statuses[c.pull.Head]["status"], "pending")}
		})
	})
	f.route("POST "+request+"/status_check_responses", "sha! external_status_check_id! status", func(c call) any {
		return f.setStatus(c, fmt.Sprint(c.body["sha"]), "status", "pending", "passed", "failed")
	})
	f.route("GET "+project+"/repository/commits/{sha}/statuses", "name pipeline_id", func(c call) any {
		if state := f.Statuses[c.PathValue("sha")]["state"]; state != nil {
			return []Object{{"status": state}}
		}
		return []Object{}
	})
	f.route("POST "+project+"/statuses/{sha}", "state! ref name target_url description pipeline_id", func(c call) any {
		return f.setStatus(c, c.PathValue("sha"), "state", "pending", "running", "success", "failed", "canceled", "skipped")
	})
}
