package escrow.rules.requests

import data.escrow.lib
import data.escrow.lib.http
import data.escrow.lib.mcp

request := input.request

# METADATA
# title: http-write
# description: A sent request cannot be taken back, so a write waits, unless it goes to network.allow_writes or opens or comments on the agent's own pull request.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("http-write", {}, concat("", [http.name, " is a write", why])) if {
	waits
	not to_tools
}

# METADATA
# title: mcp-call
# description: A call to an MCP server waits, unless the server marks its tool read-only and it names no URL that the task may not read. Set-up and listings pass.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("mcp-call", {}, concat(" ", [mcp.name, why_call])) if {
	waits
	to_tools
}

to_tools if {
	request.method == "POST"
	request.mcp
}

why_call := "could fetch a URL that the task may not read by itself" if {
	request.mcp.fetches
} else := "may change something" if {
	request.mcp.tool == ""
} else := "is not marked read-only" if {
	request.mcp.annotations.listed
} else := "is not in its list, so it may change something"

waits if {
	write
	not plain_to_listed
	not own_pull_request
}

write if {
	not http.read
	not tunnel
}

plain_to_listed if {
	request.listed.writes
	request.override == false
}

own_pull_request if {
	request.listed.credential
	request.plain
	request.has_query == false
	request.override == false
	request.forge.own
	request.forge.remote != ""
	request.forge.commands == false
	every field in request.forge.fields {
		field in pull_request_fields
	}
}

# Nothing that picks another repository, merges, or sets labels, which can start automation.
pull_request_fields := {
	"title", "body", "head", "base", "draft", "maintainer_can_modify",
	"description", "source_branch", "target_branch", "remove_source_branch", "squash",
	"repositoryId", "baseRefName", "headRefName", "maintainerCanModify", "subjectId", "clientMutationId",
}

why := concat("", [": ", request.model]) if {
	request.model
} else := ", and its text has a line that a forge or a bot may obey" if {
	request.forge.commands
} else := ": it comments on an issue, and only comments on the agent's own pull requests pass unasked" if {
	request.forge.issue
} else := ": it comments on an issue, or on a pull request that escrow could not look up" if {
	request.forge.call == "comment"
	request.forge.branch == ""
} else := ", about a branch that the agent has not pushed here" if {
	request.forge.own == false
} else := ""

# METADATA
# title: unstaged-write
# description: Only a read streams through. A write that is allowed is still staged and admitted first, so that it is sent once and is on record.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("unstaged-write", {}, concat(" ", [http.name, "has not been staged"])) if {
	write
	not request.staged
}

# METADATA
# title: unlisted-read
# description: With network.limit_reads, a read of a place that no setting lists waits, since its URL can carry anything out.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("unlisted-read", {}, concat(" ", [http.name, "reads a place that network.read_hosts does not list"])) if {
	http.read
	not request.listed.any_read
	not http.listed
}

# METADATA
# title: tunnel
# description: A connection that is not HTTP cannot be staged, so it is refused unless its host is in network.allow_tunnels.
# custom:
#   verdict: deny
#   locked: true
findings contains lib.advise(lib.deny("tunnel", {}, message), next) if {
	request.tunnel == "raw"
	not request.listed.tunnels
	message := concat(" ", ["a raw connection to", request.host, "cannot be staged"])
	next := sprintf("the operator can add %q to allow_tunnels under [network]", [request.host])
}

tunnel if request.tunnel in {"websocket", "stream", "raw"}

# METADATA
# title: connection
# description: What goes through a WebSocket or a stream of gRPC cannot be staged, so a person allows the connection, unless its host is in network.allow_tunnels.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("connection", {}, message) if {
	connection_waits
	message := sprintf("%s to %s%s can carry anything, both ways", [connections[request.tunnel], request.host, substring(request.path, 0, 200)])
}

connections := {"websocket": "a WebSocket", "stream": "a stream of gRPC"}

connection_waits if {
	connections[request.tunnel]
	not request.listed.tunnels
}

# METADATA
# title: known-secret
# description: A secret that the task has read never leaves in a request, plain or encoded.
# custom:
#   verdict: deny
#   locked: true
findings contains lib.advise(lib.deny("known-secret", {}, message), next) if {
	"known-value" in request.secrets
	message := concat(" ", ["the request to", request.host, "holds a secret that the task read"])
	next := "leave the secret out; if this host needs it, the operator can map it under [[credentials]]"
}

# METADATA
# title: request-secret
# description: A body that holds something in the format of a secret waits, wherever it goes. So does a write with one in its URL or a header.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("request-secret", {}, sprintf("the body holds a secret (%s)", [format])) if {
	some format in request.secrets
	format != "known-value"
}

findings contains lib.hold("request-secret", {}, sprintf("the URL or a header holds a secret (%s)", [format])) if {
	some format in request.head_secrets
	not http.read
}

# METADATA
# title: unbound-secret
# description: A request that logs in with a stand-in waits if the real value would go to that host for the first time. Its approval binds the secret to the host, and trusts the host, for the checkout.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("unbound-secret", {}, message) if {
	some name in request.unbound
	message := sprintf("the real value of %s would go to %s; approving it trusts that host with this secret and this checkout's reads", [name, request.host])
}

# METADATA
# title: other-repository
# description: Your login opens more than the checkout. The first fetch of another repository on its forge waits, unless anybody could make it. Its approval lets the checkout's tasks fetch that repository.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("other-repository", {}, message) if {
	message := sprintf("fetches %s with your login; approving it lets this checkout's tasks read that repository", [request.repository])
}

# METADATA
# title: unreadable-request
# description: A body that cannot be unpacked was not searched for secrets.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("unreadable-request", {}, "the body is in an encoding that escrow cannot unpack") if {
	request.shape == "unreadable"
}

# METADATA
# title: learned-destination
# description: A request that waits is marked if fetched text gave the task its destination, which is how an injected instruction looks.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("learned-destination", {}, message) if {
	request.learned_from != ""
	waits_anyway
	message := sprintf("the task first learned of this destination from text that it fetched from %s", [request.learned_from])
}

waits_anyway if waits

waits_anyway if connection_waits

waits_anyway if {
	"secret" in input.task.labels
	not http.listed
	not input.destination.trusted
	not input.destination.name in input.task.allowed
}
