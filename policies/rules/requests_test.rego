package escrow.rules.requests_test

import data.escrow.lib
import data.escrow.rules.requests

base := {
	"method": "GET", "host": "example.com", "path": "/a", "segments": ["a"], "flat": ["a"],
	"plain": true, "has_query": false, "override": false, "staged": true, "shape": "empty",
	"service": "", "tunnel": "", "secrets": [], "learned_from": "", "listed": {"any_read": true},
}

post := {"method": "POST", "shape": "json"}

held := {"http-write hold"}

found(changes) := lib.summary(findings) if {
	findings := requests.findings with input as {"kind": "request", "request": object.union(base, changes)}
}

test_a_secret_waits_for_a_new_host if {
	found({"unbound": ["TOKEN in .env"]}) == {"unbound-secret hold"}
	found({"unbound": []}) == set()
}

test_another_repository_waits if {
	found({"repository": "ssh://example.com/a"}) == {"other-repository hold"}
}

test_reads_pass if {
	cases := {
		"get": {},
		"head": {"method": "HEAD", "staged": false},
		"fetch": {"method": "POST", "shape": "git-fetch", "segments": ["a", "b.git", "git-upload-pack"]},
		"lfs": {"method": "POST", "shape": "lfs-download", "segments": ["b.git", "info", "lfs", "objects", "batch"]},
		"audit": object.union(post, {"segments": ["-", "npm", "v1", "security", "advisories", "bulk"]}),
		"query": object.union(post, {"graphql": {"parsed": true, "kinds": ["query"]}}),
	}
	every changes in cases {
		found(changes) == set()
	}
}

test_writes_wait if {
	cases := {
		"post": post,
		"a query with the model's key": object.union(post, {"graphql": {"parsed": true, "kinds": ["query"]}, "model": "it is no part of a conversation"}),
		"delete": {"method": "DELETE"},
		"lower-case get": {"method": "get"},
		"get with a body": {"shape": "json"},
		"get with an override": {"override": true},
		"mutation by get": {"graphql": {"parsed": true, "kinds": ["mutation"]}},
		"query and mutation": object.union(post, {"graphql": {"parsed": true, "kinds": ["query", "mutation"]}}),
		"unparsed query": object.union(post, {"graphql": {"parsed": false, "kinds": ["query"]}}),
		"json to upload-pack": object.union(post, {"segments": ["git-upload-pack"]}),
		"audit behind dots": object.union(post, {"plain": false, "segments": ["-", "npm", "v1", "security", "audits"]}),
	}
	every changes in cases {
		found(changes) == held
	}
}

test_a_missing_fact_makes_a_write if {
	cases := ["override", "tunnel", "service", "shape"]
	every field in cases {
		findings := requests.findings with input as {"request": object.remove(base, [field])}
		lib.summary(findings) == held
	}
}

test_a_listed_write_passes_once_staged if {
	listed := object.union(post, {"listed": {"writes": true}})
	found(listed) == set()
	found(object.union(listed, {"staged": false})) == {"unstaged-write hold"}
	found(object.union(listed, {"secrets": ["github-pat"]})) == {"request-secret hold"}
	found(object.union(listed, {"shape": "unreadable"})) == {"unreadable-request hold"}
}

own := object.union(post, {
	"listed": {"credential": true},
	"forge": {"call": "open", "remote": "origin", "own": true, "commands": false, "fields": ["head", "title"]},
})

test_its_own_pull_request_passes if found(own) == set()

test_any_other_pull_request_waits if {
	cases := {
		"another's branch": {"forge": {"own": false}},
		"another repository": {"forge": {"remote": ""}},
		"a command": {"forge": {"commands": true}},
		"labels": {"forge": {"fields": ["head", "labels"]}},
		"a query string": {"has_query": true},
		"as another user": {"override": true},
		"no credential": {"listed": {"credential": false}},
	}
	every changes in cases {
		found(object.union(own, changes)) == held
	}
}

test_limited_reads if {
	found({"listed": {"any_read": false}}) == {"unlisted-read hold"}
	found({"listed": {"any_read": false, "registry": true}}) == set()
}

test_tunnels if {
	found({"tunnel": "websocket"}) == {"connection hold"}
	found({"method": "POST", "tunnel": "stream", "listed": {"writes": true}}) == {"connection hold"}
	found({"tunnel": "websocket", "head_secrets": ["github-token"]}) == {"connection hold", "request-secret hold"}
	found({"tunnel": "websocket", "listed": {"tunnels": true}}) == set()
	found({"method": "CONNECT", "tunnel": "raw"}) == {"tunnel deny"}
	found({"method": "CONNECT", "tunnel": "raw", "listed": {"tunnels": true}}) == set()
}

to_server(message) := found(object.union(post, {"mcp": object.union({"server": "tracker", "method": "", "tool": ""}, message)}))

read_only := {"method": "tools/call", "tool": "find", "annotations": {"read_only": true}, "fetches": false}

test_mcp_reads_pass if {
	every message in [read_only, {"method": "initialize"}, {"method": "resources/read", "fetches": false}, {"answer": "bare"}] {
		to_server(message) == set()
	}
	found({"method": "DELETE", "mcp": {"method": ""}}) == set()
}

test_other_mcp_messages_wait if {
	cases := [
		object.union(read_only, {"annotations": {"read_only": false}}), object.union(read_only, {"fetches": true}),
		object.remove(read_only, ["annotations"]), object.remove(read_only, ["fetches"]),
		{"method": "tasks/cancel"}, {"method": "upkeep"}, {"answer": "content"}, {},
	]
	every message in cases {
		to_server(message) == {"mcp-call hold"}
	}
}

test_a_known_secret_is_denied_even_in_a_read if found({"secrets": ["known-value"]}) == {"known-secret deny"}

test_a_learned_destination_marks_only_what_waits if {
	learned := {"learned_from": "https://example.org/page"}
	found(object.union(post, learned)) == {"http-write hold", "learned-destination hold"}
	found(learned) == set()
}
