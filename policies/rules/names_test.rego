package escrow.rules.names_test

import data.escrow.lib
import data.escrow.rules.names

judged(change) := lib.summary(findings) if findings := names.findings with input as {"changes": [change]}

test_imitations_of_git_are_denied if {
	every folded in [".git/config", "a/.git", "a/../../b"] {
		judged({"path": "p", "folded": folded}) == {"git-lookalike deny"}
	}
}

test_similar_names_pass if {
	every folded in [".github/x", "repo.git/readme", "a..b", "pages/[...slug].js"] {
		judged({"path": folded, "folded": folded, "collides": ""}) == set()
	}
	judged({"path": ".GIT", "folded": ".git", "status": "deleted"}) == set()
}

test_a_collision_is_held if judged({"path": "readme", "collides": "README"}) == {"path-collision hold"}
