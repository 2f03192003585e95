# Sorts HTTP requests into reads and writes. Whatever is not shown to be a read is a write.
package escrow.lib.http

import data.escrow.lib.mcp

request := input.request

# "POST example.com/path", for a message.
name := concat("", [request.method, " ", request.host, substring(request.path, 0, 200)])

read if {
	request.override == false
	request.tunnel == ""
	request.service == ""
	not request.model
	reading
}

reading if {
	request.method in {"GET", "HEAD", "OPTIONS"}
	request.shape == "empty"
	not request.graphql
}

reading if {
	request.method in {"GET", "POST"}
	request.graphql.parsed
	every kind in request.graphql.kinds {
		kind == "query"
	}
}

reading if mcp.reads

reading if {
	request.method == "POST"
	request.plain
	not request.has_query
	not request.graphql
	asks_only
}

asks_only if {
	request.shape in {"git-fetch", "empty"}
	ends_with(["git-upload-pack"])
}

asks_only if {
	request.shape == "lfs-download"
	ends_with(["info", "lfs", "objects", "batch"])
}

# A mirror may keep npm's routes under a prefix of its own.
asks_only if {
	request.shape in {"json", "empty"}
	some route in [["advisories", "bulk"], ["audits", "quick"], ["audits"]]
	ends_with(array.concat(["-", "npm", "v1", "security"], route))
}

# GitHub drafts the notes of a release, and saves nothing.
asks_only if {
	request.shape in {"json", "empty"}
	request.segments == request.flat
	ends_with(["releases", "generate-notes"])
	array.slice(request.segments, 0, count(request.segments) - 4) in {["repos"], ["api", "v3", "repos"]}
}

ends_with(route) if {
	size := count(request.segments)
	array.slice(request.segments, size - count(route), size) == route
}

# Whether the user or the operator has named the destination as one to read.
listed if request.listed.registry

listed if request.listed.reads

listed if request.listed.credential

listed if request.listed.writes

listed if request.mcp
