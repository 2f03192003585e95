package escrow.rules.protected_test

import data.escrow.lib
import data.escrow.rules.protected

found(path) := lib.summary(findings) if {
	findings := protected.findings with input as {"changes": [{"path": path, "folded": lower(path)}]}
		with data.settings as {"operator": {"protected_paths": ["/deploy/", "**/go.mod"]}, "repository": {"protected_paths": ["!deploy/", "*.TF"]}}
}

test_listed_paths_are_held if {
	every path in ["deploy/run.sh", "Deploy/run.sh", "go.mod", "a/b/go.mod", "infra/main.tf"] {
		found(path) == {"protected-path hold"}
	}
}

test_other_paths_pass if {
	every path in ["deploy.md", "docs/deploy/run.sh", "go.mod.txt"] {
		found(path) == set()
	}
}

test_a_link_in_a_folders_place_is_held if {
	count(protected.findings) == 1 with input as {"changes": [{"path": "deploy", "folded": "deploy", "new_mode": "120000"}]}
		with data.settings.operator.protected_paths as ["deploy/"]
}
