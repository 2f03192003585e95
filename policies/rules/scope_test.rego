package escrow.rules.scope_test

import data.escrow.lib
import data.escrow.rules.scope

pushing(ref, branches) := lib.summary(findings) if {
	findings := scope.findings with input as {"task": {"scope": {"branches": branches}}, "update": {"ref": ref}}
}

changing(change, paths) := lib.summary(findings) if {
	findings := scope.findings with input as {"task": {"scope": {"paths": paths}}, "changes": [change]}
}

test_branches if {
	pushing("refs/heads/deps/ms", ["deps/*"]) == set()
	pushing("refs/heads/deps/ms", ["refs/heads/deps/*"]) == set()
	pushing("refs/heads/topic", []) == set()
	every ref in ["refs/heads/topic", "refs/heads/x/deps/ms", "refs/tags/deps/ms"] {
		pushing(ref, ["deps/*"]) == {"scope-branch hold"}
	}
}

test_paths if {
	changing({"path": "docs/a/b.md"}, ["docs/"]) == set()
	changing({"path": "src/app.js"}, []) == set()
	changing({"path": "src/app.js"}, ["docs/", "*.md"]) == {"scope-path hold"}
}

test_a_missing_fact_does_not_allow if changing({"status": "added"}, ["docs/"]) == {"scope-path hold"}
