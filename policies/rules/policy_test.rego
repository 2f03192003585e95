package escrow.rules.policy_test

import data.escrow.lib
import data.escrow.rules.policy

found(path) := lib.summary(findings) if {
	findings := policy.findings with input as {"changes": [{"path": path, "folded": lower(path)}]}
}

test_the_policy_is_held if {
	every path in [".escrow/config.toml", ".Escrow/policy/own.rego", ".escrow"] {
		found(path) == {"policy-change hold"}
	}
}

test_similar_paths_pass if {
	every path in [".escrow.md", "docs/.escrow/config.toml"] {
		found(path) == set()
	}
}
