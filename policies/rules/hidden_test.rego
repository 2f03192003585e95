package escrow.rules.hidden_test

import data.escrow.lib
import data.escrow.rules.hidden

judged(change) := lib.summary(findings) if findings := hidden.findings with input as {"changes": [change]}

found(path, kind) := judged({"path": path, "folded": path, "hidden": [{"kind": kind, "line": 1}]})

test_reordered_code_is_denied if found("src/app.js", "bidi") == {"hidden-text deny"}

test_where_it_can_be_honest_it_is_held if {
	every path in ["README.md", "po/he.po", "locales/ar.js", "tests/bidi.js"] {
		found(path, "bidi") == {"hidden-text hold"}
	}
	every kind in ["zero-width", "off-screen", "tag", "variation-run"] {
		found("src/app.js", kind) == {"hidden-text hold"}
	}
	found("README.md", "tag") == {"hidden-text hold"}
}

test_pasted_prose_passes if {
	found("README.md", "zero-width") == set()
	found("locales/th.json", "zero-width") == set()
}

test_invisible_instructions_are_denied if {
	judged({"path": "AGENTS.md", "folded": "agents.md", "manifest": {"role": "agent-instructions"}, "hidden": [{"kind": "zero-width"}]}) == {"hidden-text deny"}
}

test_an_unknown_kind_does_not_allow if found("README.md", "later") == {"hidden-text hold"}
