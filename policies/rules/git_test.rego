package escrow.rules.git_test

import data.escrow.lib
import data.escrow.rules.git

judged(change) := lib.summary(findings) if findings := git.findings with input as {"changes": [object.union({"path": "f"}, change)]}

found(role, entry) := judged({"manifest": {"role": role, "entries": [entry]}})

attribute(pair) := found("git-attributes", {"kind": "attribute", "status": "added", "name": pair[0], "new": pair[1]})

test_attributes_that_hide_or_run if {
	every pair in [["*", "-diff"], ["*.js", "binary"], ["*.sh", "filter=lfs"], ["*.c", "filter=own"], ["dist/**", "linguist-generated"], ["tests", "export-ignore"]] {
		attribute(pair) == {"git-attributes hold"}
	}
}

test_plain_attributes_pass if {
	every pair in [["*", "text=auto"], ["*.bat", "eol=crlf"], ["*.png", "binary"], ["*.bin", "filter=lfs"], ["*.go", "diff=golang"], ["CHANGES", "merge=union"]] {
		attribute(pair) == set()
	}
}

test_git_settings if {
	found("git-settings", {"kind": "content", "status": "added"}) == {"git-settings hold"}
	found("git-settings", {"kind": "content", "status": "deleted"}) == set()
}

test_submodules if {
	found("git-modules", {"kind": "source", "name": "lib", "status": "added", "new": "https://example.com/lib"}) == {"submodule hold"}
	found("git-modules", {"kind": "setting", "name": "lib.update", "status": "added"}) == {"submodule hold"}
	found("git-modules", {"kind": "setting", "name": "lib.shallow", "status": "added"}) == set()
	judged({"old_mode": "100644", "new_mode": "160000"}) == {"submodule hold"}
	judged({"old_mode": "160000", "new_mode": "160000"}) == {"submodule-bump off"}
}

test_code_owners if {
	found("code-owners", {"kind": "content", "status": "deleted"}) == {"code-owners hold"}
	judged({"manifest": {"role": "code-owners", "entries": []}}) == set()
}

test_a_missing_fact_does_not_allow if judged({"new_mode": "160000"}) == {"submodule hold"}
