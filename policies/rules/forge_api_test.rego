package escrow.rules.forge_api_test

import data.escrow.lib
import data.escrow.rules.forge_api

request(call) := {
	"method": method, "host": "api.github.com", "path": path,
	"segments": [replace(segment, "%2f", "/") | some segment in split(trim(path, "/"), "/")],
	"flat": split(trim(replace(path, "%2f", "/"), "/"), "/"),
	"plain": true, "has_query": false, "override": false, "shape": "empty", "service": "", "tunnel": "",
	"listed": {"credential": true}, "text": {"parsed": true, "commands": [], "fields": []},
} if {
	[method, path] := split(call, " ")
}

found(call, changes) := lib.summary(findings) if {
	findings := forge_api.findings with input as {"kind": "request", "request": object.union(request(call), changes)}
}

mutation(name) := found("POST /graphql", {"graphql": {"parsed": true, "kinds": ["mutation"], "mutations": [name]}})

test_a_way_around_the_diff_policy_is_denied if {
	cases := [
		"PUT /repos/o/r/contents/a.txt",
		"PUT /repos/o%2fr/contents/a.txt",
		"PUT /repositories/7/contents/a.txt",
		"PATCH /api/v3/repos/o/r/git/refs/heads/main",
		"POST /repos/o/r/releases",
		"POST /repos/o/r/contents/releases/generate-notes",
		"POST /repos/o%2fr/contents/releases/generate-notes",
		"POST /repos/o/r/actions/workflows/ci.yml/dispatches",
		"PUT /repos/o/r/actions/secrets/npm",
		"DELETE /repos/o/r/branches/main/protection",
		"PATCH /repos/o/r",
		"PUT /orgs/o/actions/secrets/npm",
		"POST /gitea/api/v1/repos/o/r/tags",
		"POST /api/v1/repos/o/r/branch_protections",
		"POST /api/v4/projects/o%2fr/repository/commits",
		"POST /api/v4/projects/7/repository/commits.json",
		"PUT /api/v4/projects/7/repository/files/a%2fb",
		"POST /api/v4/projects/7/variables",
		"POST /o/r.git/git-receive-pack",
		"POST /repos/o/r/code-scanning/alerts/1/autofix/commits",
		"PATCH /api/v3/repos/o/r/pre-receive-hooks/1",
		"POST /api/v1/repos/o/r/push_mirrors-sync",
		"POST /api/v4/groups/7/hooks",
	]
	every call in cases {
		found(call, {}) == {"forge-bypass deny"}
	}
}

test_making_a_credential_is_denied if {
	cases := [
		"POST /api/v1/users/dev/tokens",
		"POST /api/v1/admin/users/dev/keys",
		"POST /api/v4/personal_access_tokens/self/rotate",
		"POST /api/v4/users/7/impersonation_tokens",
		"POST /app/installations/7/access_tokens",
	]
	every call in cases {
		found(call, {}) == {"forge-bypass deny"}
	}
}

test_another_door_to_code_or_approvals_is_denied if {
	cases := [
		"POST /repos/o/r/statuses/abc",
		"POST /api/v1/repos/o/r/statuses/abc",
		"POST /api/v4/projects/7/statuses/abc",
		"POST /repos/o/r/check-runs",
		"PATCH /repos/o/r/check-runs/1",
		"POST /api/v4/projects/7/merge_requests/1/status_check_responses",
		"PUT /api/v4/suggestions/1/apply",
		"PUT /api/v4/suggestions/batch_apply.txt",
		"PUT /repos/o/r/pulls/1/reviews/2/dismissals",
		"DELETE /api/v1/repos/o/r/pulls/1/reviews/2",
		"PUT /api/v4/projects/7/merge_requests/1/reset_approvals",
		"PUT /orgs/o/memberships/dev",
		"PUT /orgs/o/teams/t/memberships/dev",
		"PUT /api/v1/teams/1/members/dev",
		"POST /api/v4/groups/a%2fb/members",
		"POST /agents/repos/o/r/tasks",
	]
	every call in cases {
		"forge-bypass deny" in found(call, {})
	}
	every name in ["createCheckRun", "dismissPullRequestReview", "groupMemberBulkUpdate"] {
		mutation(name) == {"forge-bypass deny"}
	}
}

test_every_effect_has_its_words if {
	every table in ["forge_bypass_routes", "forge_bypass_mutations", "forge_bypass_commands"] {
		every row in data.tables[table] {
			forge_api.effects[row[0]]
		}
	}
}

commented(command) := found("POST /api/v4/projects/7/merge_requests/1/notes", {"text": {"commands": [command]}})

test_commands_in_text if {
	commented("/merge") == {"forge-bypass deny"}
	commented("@dependabot merge") == {"forge-bypass deny", "forge-command hold"}
	commented("@claude please") == {"forge-command hold"}
	commented("/label") == set()
	found("POST /api/v4/projects/7/wikis", {"text": {"commands": ["/merge"]}}) == set()
}

test_text_that_was_not_searched_is_held if {
	found("POST /repos/o/r/issues", {"text": {"parsed": false}}) == {"forge-command hold"}
	findings := forge_api.findings with input as {"kind": "request", "request": object.remove(request("POST /repos/o/r/issues"), ["text"])}
	lib.summary(findings) == {"forge-command hold"}
}

test_a_new_base_is_held if {
	found("PATCH /repos/o/r/pulls/1", {"text": {"fields": ["base"]}}) == {"forge-merge hold"}
	found("PATCH /repos/o/r/pulls/1", {"text": {"fields": ["title"]}}) == set()
	found("POST /repos/o/r/pulls", {"text": {"fields": ["base"]}}) == set()
}

test_its_near_misses_are_left_to_the_other_rules if {
	cases := [
		"GET /repos/o/r/contents/a.txt",
		"GET /repos/o/r",
		"GET /repos/o/r/commits/abc/check-runs",
		"GET /repos/o/r/statuses/abc",
		"GET /repos/o/r/actions/secrets",
		"GET /orgs/o/members",
		"POST /repos/o/r/releases/generate-notes",
		"POST /api/v3/repos/o/r/releases/generate-notes",
		"POST /suggestions",
		"POST /repos/o/r/pulls",
		"POST /repos/o/contents/issues",
		"POST /repos/git/git/issues/1/comments",
		"POST /api/v4/projects/o%2fr/merge_requests",
		"POST /api/v4/projects/o%2fgit/merge_requests",
		"POST /api/v4/projects/7/repository/commits/abc/comments",
		"POST /projects/7/variables",
		"POST /admin/users",
		"GET /api/v4/personal_access_tokens/self",
		"GET /api/v4/projects/7/pipelines/1/jobs",
		"GET /api/v4/projects/7/pipeline_schedules",
	]
	every call in cases {
		found(call, {}) == set()
	}
}

test_a_read_in_name_only_is_denied if {
	found("GET /repos/o/r/git/refs/heads/main", {"override": true}) == {"forge-bypass deny"}
	found("GET /o/r.git/info/refs", {"service": "git-receive-pack"}) == {"forge-bypass deny"}
}

test_mutations if {
	mutation("createCommitOnBranch") == {"forge-bypass deny"}
	mutation("updateRef") == {"forge-bypass deny"}
	mutation("deleteBranchProtectionRule") == {"forge-bypass deny"}
	mutation("mergePullRequest") == {"forge-merge hold"}
	mutation("addComment") == set()
	found("POST /graphql", {"graphql": {"parsed": false}}) == {"forge-bypass deny"}
}

test_a_merge_is_held if {
	cases := ["PUT /repos/o/r/pulls/1/merge", "POST /api/v1/repos/o/r/pulls/1/merge", "PUT /api/v4/projects/7/merge_requests/1/merge"]
	every call in cases {
		found(call, {}) == {"forge-merge hold"}
	}
}

test_a_read_of_secrets_is_held if {
	cases := [
		"GET /api/v4/projects/7/variables",
		"GET /api/v4/projects/7/pipelines/1/variables",
		"GET /api/v4/projects/7/pipeline_schedules/1",
		"GET /api/v1/orgs/o/hooks",
		"GET /api/v4/projects/7/variables.txt",
		"GET /api/v4/projects/7/terraform/state/prod",
		"GET /repos/o/r/actions/variables",
		"GET /repos/o/r/actions/organization-variables",
		"GET /repositories/7/environments/prod/variables/a",
		"GET /orgs/o/actions/variables",
		"GET /repos/o/r/secret-scanning/alerts",
	]
	every call in cases {
		found(call, {}) == {"forge-secrets hold"}
	}
	found("GET /api/v4/projects/7/terraform/state/prod", {"shape": "json"}) == {"forge-secrets hold"}
	found("GET /api/v4/projects/7/variables", {"listed": {"credential": false}}) == set()
}
