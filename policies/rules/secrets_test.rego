package escrow.rules.secrets_test

import data.escrow.lib
import data.escrow.rules.secrets

judged(given) := lib.summary(findings) if findings := secrets.findings with input as given

found(path, secret) := judged({"changes": [{"path": path, "folded": lower(path), "secrets": [secret]}]})

token := {"rule": "github-pat", "line": 3, "where": "content"}

guess := {"rule": "generic-api-key", "weak": true}

test_a_key_is_denied_with_the_way_out if {
	some finding in secrets.findings with input as {"changes": [{"path": "src/app.js", "commit": "c1", "secrets": [token]}]}
	[finding.verdict, finding.path, finding.line, finding.commit] == ["deny", "src/app.js", 3, "c1"]
	contains(finding.next, "git reset --soft")
}

test_a_fixture_is_held if {
	every path in ["tests/key.pem", "pkg/testdata/a", "auth_test.go", "Tests/Key.swift"] {
		found(path, token) == {"secret hold"}
	}
	every path in ["contest/key.pem", "src/latest.js", "README.md"] {
		found(path, token) == {"secret deny"}
	}
}

test_more_fixture_paths_unless_locked if {
	found("demo/key", token) == {"secret hold"} with data.settings.repository.fixture_paths as ["demo/"]
	found("demo/key", token) == {"secret deny"} with data.settings.repository.fixture_paths as ["demo/"]
		with data.settings.operator.locked as ["secret"]
}

test_what_the_task_read_is_no_fixture if found("tests/key", {"rule": "known-value"}) == {"secret deny"}

test_a_guess_is_never_denied if {
	found("src/app.js", guess) == {"secret hold"}
	found("tests/app.js", guess) == set()
	found("docs/api.md", guess) == set()
	judged({"changes": [{"path": "go.sum", "manifest": {"role": "lockfile"}, "secrets": [guess]}]}) == set()
}

test_messages_and_names if {
	judged({"commits": [{"id": "c1", "secrets": [{"rule": "github-pat", "where": "message"}]}]}) == {"secret deny"}
	judged({"update": {"secrets": [{"rule": "github-pat", "where": "tag"}]}}) == {"secret deny"}
}

test_unscanned_content_is_held if {
	judged({"changes": [{"path": "big", "unscanned": true}]}) == {"unscanned hold"}
	judged({"changes": [{"path": "small", "unscanned": false, "secrets": []}]}) == set()
}

test_a_missing_fact_does_not_allow if judged({"changes": [{"secrets": [{}]}]}) == {"secret deny"}

test_an_import_is_held_unless_the_default_branch_keeps_the_secret if {
	main := {"ref": "refs/heads/main", "default_ref": "refs/heads/main"}
	past := {"path": "a.js", "commit": "c1", "net": false, "secrets": [token]}
	kept := object.union(past, {"net": true})
	judged({"imported": true, "update": main, "changes": [past]}) == {"secret hold"}
	judged({"imported": true, "update": main, "changes": [kept]}) == {"secret deny"}
	judged({"imported": true, "update": object.union(main, {"ref": "refs/tags/v1"}), "changes": [kept]}) == {"secret hold"}
	judged({"update": main, "changes": [past]}) == {"secret deny"}
}
