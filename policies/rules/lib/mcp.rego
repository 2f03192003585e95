# Sorts the messages to the user's MCP servers. Whatever is not shown to be a read is a write.
package escrow.lib.mcp

request := input.request

message := request.mcp

# "the tool close_issue of the MCP server tracker", for a message.
name := sprintf("%s the MCP server %s", [what, message.server])

what := sprintf("the tool %s of", [message.tool]) if {
	message.tool != ""
} else := sprintf("%s to", [message.method]) if {
	message.method != ""
} else := "an answer to"

has_method(kind) if {
	some row in data.tables.mcp_methods
	row[0] == kind
	message.method in array.slice(row, 1, count(row))
}

reads if upkeep

reads if {
	asks
	message.fetches == false
}

asks if has_method("read")

asks if {
	message.method == "tools/call"
	message.annotations.read_only
}

upkeep if has_method("upkeep")

upkeep if message.answer == "bare"

# This ends a session.
upkeep if {
	request.mcp
	request.method == "DELETE"
	request.shape == "empty"
}

# Whether the server may pass on to others what it is asked.
passes_on if has_method("read")

passes_on if {
	message.method == "tools/call"
	not closed_world
}

closed_world if message.annotations.open_world == false
