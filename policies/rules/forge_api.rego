# needs: request
package escrow.rules.forge_api

import data.escrow.lib
import data.escrow.lib.http

request := input.request

# The routes of GitHub, Gitea and GitLab are known by their shape, on any host.

# METADATA
# title: forge-bypass
# description: A forge's API can change code, refs, releases, CI and its own protections with no push for the diff policy to judge.
# custom:
#   verdict: deny
#   locked: true
findings contains lib.advise(lib.deny("forge-bypass", {}, message), "commit the change and push it with git, or ask a person to do this") if {
	some what in bypassed
	message := sprintf("%s would go around the diff policy: it %s", [http.name, what])
}

bypassed contains "pushes with git directly" if request.service == "git-receive-pack"

bypassed contains "pushes with git directly" if "git-receive-pack" in request.flat

bypassed contains what if {
	not http.read
	some route in routes
	some what, starts in guarded_routes
	some start in starts
	starts_with(route, split(start, "/"))
}

bypassed contains "changes or deletes the repository itself" if {
	not http.read
	[] in routes
}

bypassed contains "changes secrets or protections" if {
	not http.read
	some route in account_routes
	some start in guarded_account_routes
	starts_with(route, split(start, "/"))
}

bypassed contains what if {
	some mutation in request.graphql.mutations
	some what, names in guarded_mutations
	escrow.match_name(names, mutation)
}

bypassed contains "is GraphQL that cannot be read in only one way" if {
	request.graphql.parsed == false
	forge_host
}

forge_host if request.host in {"api.github.com", "gitlab.com"}

forge_host if {
	request.listed.credential
	request.flat == ["api", "graphql"]
}

guarded_routes := {
	"writes files or commits": ["contents", "diffpatch", "git", "import", "repository/files", "repository/commits/", "repository/commits/*/cherry_pick", "repository/commits/*/revert", "repository/submodules", "repository/changelog", "code-scanning/alerts/*/autofix/commits"],
	"moves branches or tags": [
		"branches", "tags", "merges", "merge-upstream", "mirror-sync", "pulls/*/update-branch", "pulls/*/update",
		"repository/branches", "repository/merged_branches", "repository/tags", "merge_requests/*/rebase", "mirror", "push_mirrors-sync",
	],
	"publishes a release": ["releases", "deployments", "pages"],
	"starts or changes CI": ["dispatches", "actions/workflows", "actions/runners", "actions/runs/*/approve", "actions/runs/*/pending_deployments", "actions/runs/*/deployment_protection_rule", "pipeline", "trigger", "triggers", "ref/*/trigger", "pipeline_schedules", "jobs/*/play", "runners"],
	"changes secrets or protections": [
		"actions/secrets", "actions/variables", "actions/permissions", "actions/oidc", "dependabot/secrets", "codespaces/secrets", "environments",
		"rulesets", "branch_protections", "tag_protections", "hooks", "keys", "collaborators", "teams", "transfer", "push_mirrors",
		"variables", "secure_files", "protected_branches", "protected_tags", "protected_environments", "push_rule", "approvals", "approval_rules",
		"deploy_keys", "deploy_tokens", "access_tokens", "members", "share", "remote_mirrors", "integrations",
		"agents/secrets", "agents/variables", "pre-receive-hooks", "immutable-releases", "invitations", "secret-scanning/push-protection-bypasses",
		"job_token_scope", "service_accounts", "cluster_agents", "external_status_checks", "merge_requests/*/approval_rules",
	],
}

guarded_account_routes := [
	"orgs/*/actions", "orgs/*/dependabot/secrets", "orgs/*/codespaces/secrets", "orgs/*/rulesets", "orgs/*/hooks",
	"user/keys", "user/actions", "user/codespaces/secrets", "user/personal_access_tokens",
	"groups/*/variables", "groups/*/protected_branches", "groups/*/access_tokens",
	"orgs/*/agents/secrets", "orgs/*/agents/variables", "orgs/*/pre-receive-hooks", "enterprises/*/actions", "enterprises/*/rulesets",
	"groups/*/hooks", "groups/*/push_rule", "groups/*/approval_rules", "user/hooks", "user/gpg_keys", "user/ssh_signing_keys",
	"admin/hooks", "admin/pre-receive-hooks", "admin/actions", "admin/ci/variables",
	# These make a credential, which would let the task do without escrow.
	"users/*/tokens", "users/*/keys", "users/*/personal_access_tokens", "users/*/impersonation_tokens", "personal_access_tokens",
	"user/runners", "user/applications/oauth2", "groups/*/deploy_tokens", "groups/*/service_accounts",
	"admin/users/*/keys", "admin/users/*/authorizations", "app/installations/*/access_tokens",
]

guarded_mutations := {
	"writes files or commits": ["createCommitOnBranch", "commitCreate", "revertPullRequest"],
	"moves branches or tags": ["{create,update,delete}Ref", "updateRefs", "mergeBranch", "updatePullRequestBranch", "createLinkedBranch", "createBranch", "branchDelete", "tag{Create,Delete}"],
	"publishes a release": ["release{Create,Update,Delete}", "releaseAssetLink*", "{create,delete}Deployment", "approveDeployments"],
	"starts or changes CI": ["pipelineCreate", "pipelineSchedule*", "pipelineTrigger*", "jobPlay"],
	"changes secrets or protections": [
		"*BranchProtectionRule", "*RepositoryRuleset", "{create,update,delete}Environment", "{update,archive,transfer}Repository",
		"branchRule*", "projectCiCdSettingsUpdate", "projectSecret*", "projectSettingsUpdate",
	],
}

# METADATA
# title: forge-merge
# description: A merge lands code on a branch that a push would wait for, so it waits even at a host in network.allow_writes.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("forge-merge", {}, concat(" ", [http.name, "merges or approves a pull request"])) if merges

merges if {
	not http.read
	some route in routes
	some start in ["pulls/*/merge", "pulls/*/merge-async", "pulls/*/reviews", "merge_requests/*/merge", "merge_requests/*/approve", "merge_trains"]
	starts_with(route, split(start, "/"))
}

merges if {
	some mutation in request.graphql.mutations
	mutation in {"mergePullRequest", "enablePullRequestAutoMerge", "enqueuePullRequest", "addPullRequestReview", "submitPullRequestReview", "mergeRequestAccept"}
}

# METADATA
# title: forge-secrets
# description: Some reads of a forge's API return secrets or tokens, which escrow's credential would hand to the task.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("forge-secrets", {}, concat(" ", [http.name, "reads secrets or tokens from the forge"])) if {
	http.read
	request.listed.credential
	some route in (routes | account_routes)
	some start in [
		"variables", "groups/*/variables", "secure_files", "triggers", "hooks", "admin",
		"orgs/*/hooks", "groups/*/hooks", "user/hooks", "pipelines/*/variables", "pipeline_schedules/*/",
		"secret-scanning/alerts", "orgs/*/secret-scanning/alerts", "enterprises/*/secret-scanning/alerts",
		"actions/runners/registration-token", "*/actions/runners/registration-token", "orgs/*/actions/runners/registration-token",
	]
	starts_with(route, split(start, "/"))
}

# What follows the API's root, in each reading of the path. GitLab takes ".json" after any route.
account_routes contains rest if {
	some written in [request.segments, request.flat]
	path := [trim_suffix(segment, ".json") | some segment in written]
	some root in ({0} | {(i + 2) | path[i] == "api"; path[i + 1] in {"v1", "v3", "v4", "uploads"}})
	rest := array.slice(path, root, count(path))
}

# What follows a repository's own name.
routes contains array.slice(path, depth, count(path)) if {
	some path in account_routes
	depth := {"repos": 3, "repositories": 2}[path[0]]
	count(path) >= depth
}

# GitLab's project is one segment, however many escaped slashes it has.
routes contains [trim_suffix(segment, ".json") | some segment in rest] if {
	some i, "api" in request.segments
	array.slice(request.segments, i + 1, i + 3) == ["v4", "projects"]
	count(request.segments) > i + 3
	rest := array.slice(request.segments, i + 4, count(request.segments))
}

# In a start, "*" is any one segment, and an empty last one means that nothing may follow.
starts_with(route, start) if {
	every i, segment in start {
		fits(array.slice(route, i, i + 1), segment)
	}
}

fits([], "")

fits([_], "*")

fits([segment], segment)
