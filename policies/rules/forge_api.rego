package escrow.rules.forge_api

import data.escrow.lib
import data.escrow.lib.http
import data.escrow.lib.mcp

request := input.request

# The routes of GitHub, Gitea and GitLab are known by their shape, on any host.

# METADATA
# title: forge-bypass
# description: A forge's API can change code, refs, releases, CI, checks, reviews, members and its own protections with no push for the diff policy to judge.
# custom:
#   verdict: deny
#   locked: true
findings contains lib.advise(lib.deny("forge-bypass", {}, message), next) if {
	some effect in bypassed
	message := sprintf("%s would go around the diff policy: it %s", [http.name, effects[effect]])
	next := object.get(advice, effect, "commit the change and push it with git, or ask a person to do this")
}

findings contains lib.advise(lib.deny("forge-bypass", {}, message), "take that out of the text, or ask a person to do this") if {
	some command in commands
	some row in data.tables.forge_bypass_commands
	escrow.match_name(after_first(row), replace(trim_prefix(command, "/"), " ", ":"))
	message := sprintf("%s would go around the diff policy: %q in its text %s", [http.name, command, effects[row[0]]])
}

findings contains lib.advise(lib.deny("forge-bypass", {}, message), "commit the change and push it with git, or ask a person to do this") if {
	some row in data.tables.forge_bypass_tools
	request.mcp.tool in array.slice(row, 1, count(row))
	some name in ["repo", "project_id"]
	request.mcp.arguments[name]
	message := sprintf("%s would go around the diff policy: it %s", [mcp.name, effects[row[0]]])
}

effects := {
	"push": "pushes with git directly",
	"commits": "writes files or commits",
	"refs": "moves branches or tags",
	"merges": "merges a pull request",
	"releases": "publishes a release",
	"ci": "starts or changes CI",
	"checks": "sets a status or a check that a merge may depend on",
	"reviews": "gives, dismisses or resets approvals",
	"members": "changes who may push or approve",
	"agents": "starts a cloud agent, which pushes by itself",
	"settings": "changes secrets or protections",
	"repository": "changes or deletes the repository itself",
	"unreadable": "is GraphQL that cannot be read in only one way",
}

advice := {
	"checks": "leave that to CI, or ask a person to do this",
	"reviews": "ask a person to do this",
	"members": "ask a person to do this",
	"settings": "ask a person to do this",
	"repository": "ask a person to do this",
}

bypassed contains "push" if request.service == "git-receive-pack"

bypassed contains "push" if "git-receive-pack" in request.flat

bypassed contains row[0] if {
	not http.read
	some row in data.tables.forge_bypass_routes
	calls(after_first(row))
}

bypassed contains "repository" if {
	not http.read
	[] in repository_routes
}

bypassed contains "reviews" if {
	upper(request.method) == "DELETE"
	calls(["pulls/*/reviews/*/"])
}

bypassed contains row[0] if {
	some mutation in request.graphql.mutations
	some row in data.tables.forge_bypass_mutations
	escrow.match_name(after_first(row), mutation)
}

bypassed contains "agents" if {
	has_text
	some field in request.text.fields
	field in {"agent_assignment", "agentassignment"}
}

bypassed contains "unreadable" if {
	request.graphql.parsed == false
	forge_host
}

forge_host if request.host in {"api.github.com", "gitlab.com"}

forge_host if endswith(request.host, ".ghe.com")

forge_host if {
	request.listed.credential
	forge_graphql
	request.flat != ["graphql"]
}

forge_graphql if request.flat == ["graphql"]

forge_graphql if {
	[parent, name] := array.slice(request.flat, count(request.flat) - 2, count(request.flat))
	parent == "api"
	split(name, ".")[0] in {"graphql", "glql"}
}

# METADATA
# title: forge-merge
# description: A merge lands code on a branch that a push would wait for, so it waits even at a host in network.allow_writes. So does a new base for a pull request, which takes its approvals along.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("forge-merge", {}, concat(" ", [http.name, "merges or approves a pull request"])) if merges

findings contains lib.hold("forge-merge", {}, concat(" ", [http.name, "changes the branch that a pull request merges into"])) if {
	has_text
	edits_pull_request
	some field in request.text.fields
	field in {"base", "baserefname", "target_branch", "targetbranch"}
}

merges if {
	not http.read
	some row in data.tables.forge_merge_calls
	row[0] == "route"
	calls(after_first(row))
}

merges if {
	some mutation in request.graphql.mutations
	some row in data.tables.forge_merge_calls
	row[0] == "mutation"
	mutation in after_first(row)
}

edits_pull_request if calls(["pulls/*/", "merge_requests/*/"])

edits_pull_request if {
	some mutation in request.graphql.mutations
	mutation in {"updatePullRequest", "mergeRequestUpdate"}
}

# METADATA
# title: forge-command
# description: A bot that is named in an issue or a comment may push or merge, so such text waits even at a host in network.allow_writes. So does text that cannot be searched for commands.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("forge-command", {}, sprintf("%s has text that a bot may obey: %q", [http.name, command])) if {
	some command in commands
	not startswith(command, "/")
}

findings contains lib.hold("forge-command", {}, concat(" ", [http.name, "has text that cannot be searched for commands"])) if {
	has_text
	not request.text.parsed
	not calls(["issues/*/assets", "issues/comments/*/assets"])
}

has_text if {
	not http.read
	calls(data.lists.forge_text_routes)
}

has_text if {
	forge_graphql
	count(request.graphql.mutations) > 0
}

commands contains command if {
	has_text
	some command in request.text.commands
}

# METADATA
# title: forge-secrets
# description: Some reads of a forge's API return secrets or tokens, which escrow's credential would hand to the task.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("forge-secrets", {}, concat(" ", [http.name, "reads secrets or tokens from the forge"])) if {
	request.listed.credential
	reads_secrets
}

reads_secrets if {
	may_be_read
	calls(data.lists.forge_secret_routes)
}

# A GET with a body counts as a write here, and as a read at the forge.
may_be_read if upper(request.method) in {"GET", "HEAD", "OPTIONS"}

may_be_read if request.override

# A mutation returns fields too.
reads_secrets if {
	named := {field | some field in request.graphql.fields}
	some row in data.tables.forge_secret_queries
	every field in row {
		field in named
	}
}

after_first(row) := array.slice(row, 1, count(row))

# Whether the request is for one of the routes, which are written as forge_bypass_routes.txt says.
calls(routes) if {
	some path in repository_routes
	some route in routes
	starts_with(path, split(route, "/"))
}

calls(routes) if {
	some route in routes
	startswith(route, "/")
	some path in root_routes
	starts_with(path, split(substring(route, 1, -1), "/"))
}

# Each reading of the path. GitLab takes a format, such as ".json", after any route.
paths contains path if some path in [request.segments, request.flat]

paths contains array.concat(array.slice(path, 0, last), [split(path[last], ".")[0]]) if {
	some path in [request.segments, request.flat]
	"v4" in path
	last := count(path) - 1
}

# What follows the API's root.
root_routes contains array.slice(path, root, count(path)) if {
	some path in paths
	some root in ({0} | {(i + 2) | path[i] == "api"; path[i + 1] in {"v1", "v3", "v4", "uploads"}})
}

# What follows a repository's own name.
repository_routes contains array.slice(path, depth, count(path)) if {
	some path in root_routes
	depth := {"repos": 3, "repositories": 2}[path[0]]
	count(path) >= depth
}

# GitLab's project is one segment, however many escaped slashes it has.
repository_routes contains array.slice(path, i + 4, count(path)) if {
	some path in paths
	count(path) == count(request.segments)
	some i, "api" in path
	array.slice(path, i + 1, i + 3) == ["v4", "projects"]
	count(path) > i + 3
}

starts_with(path, start) if {
	every i, segment in start {
		fits(array.slice(path, i, i + 1), segment)
	}
}

fits([], "")

fits([_], "*")

fits([segment], segment)
