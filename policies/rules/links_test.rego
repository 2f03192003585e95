package escrow.rules.links_test

import data.escrow.lib
import data.escrow.rules.links

judged(change) := lib.summary(findings) if findings := links.findings with input as {"changes": [object.union({"new_mode": "120000"}, change)]}

found(target) := judged({"path": "docs/link", "link": target})

test_links_inside_pass if {
	every target in ["index.md", "../README.md", "./../src/", "..", "a..b", "../.github"] {
		found(target) == set()
	}
}

test_links_that_can_leave_are_held if {
	every target in ["/etc/hosts", "../../x", "other-link/../x", `..\..\x`, "C:/x"] {
		found(target) == {"symlink hold"}
	}
}

test_a_link_into_git_is_denied if found("../.Git/hooks") == {"symlink deny"}

test_a_link_in_a_guarded_place_is_held if {
	judged({"path": ".vscode", "link": "docs", "manifest": {"role": "settings-folder"}}) == {"symlink hold"}
}

test_a_missing_fact_does_not_allow if judged({"path": "link"}) == {"symlink hold"}
