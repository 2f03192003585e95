package escrow.decision_test

import data.escrow.decision
import data.escrow.lib

held := {"rule": "a-rule", "verdict": "hold", "message": "m", "path": "docs/a.md"}

denied := {"rule": "b-rule", "verdict": "deny", "message": "m"}

none := {"rules": {}, "locked": []}

decided(given, operator, repository) := result if {
	result := decision.decision with input as object.union({"kind": "push", "locked": [], "broken": ""}, given)
		with data.settings as {"operator": object.union(none, operator), "repository": object.union(none, repository)}
}

verdict(found, operator, repository) := decided({"findings": [found]}, operator, repository).verdict

tuned(name, to) := {"rules": {name: {"verdict": to, "exempt": []}}}

exempting(globs) := {"rules": {"a-rule": {"verdict": "", "exempt": globs}}}

test_the_strictest_finding_wins if {
	decided({"findings": []}, {}, {}).verdict == "allow"
	decided({"findings": [held]}, {}, {}).verdict == "hold"
	decided({"findings": [held, denied]}, {}, {}).verdict == "deny"
}

test_a_verdict_can_be_changed if {
	verdict(held, tuned("a-rule", "deny"), {}) == "deny"
	verdict(held, tuned("a-rule", "deny"), tuned("a-rule", "off")) == "allow"
	verdict(held, tuned("b-rule", "off"), {}) == "hold"
}

test_an_optional_rule_is_off_until_it_is_tuned if {
	optional := object.union(held, {"verdict": "off"})
	verdict(optional, {}, {}) == "allow"
	verdict(optional, {}, tuned("a-rule", "hold")) == "hold"
}

test_the_most_exact_name_decides if {
	verdict(held, object.union(tuned("*", "off"), tuned("a-*", "deny")), {}) == "deny"
	verdict(held, object.union(tuned("{a,b}-rule*", "off"), tuned("a-rule", "deny")), {}) == "deny"
}

test_exemptions if {
	verdict(held, exempting(["docs/"]), {}) == "allow"
	verdict(held, {}, exempting(["docs/", "!a.md"])) == "hold"
	verdict(object.remove(held, ["path"]), exempting(["*"]), {}) == "hold"
}

test_a_lock_lets_a_repository_only_tighten if {
	verdict(held, {"locked": ["a-*"]}, tuned("*", "off")) == "hold"
	verdict(held, {"locked": ["a-*"]}, exempting(["docs/"])) == "hold"
	verdict(held, {"locked": ["a-*"]}, tuned("a-rule", "deny")) == "deny"
	decided({"findings": [held], "locked": ["a-rule"]}, {"locked": ["!a-rule"]}, tuned("*", "off")).verdict == "hold"
}

test_a_repository_has_no_say_over_requests if {
	decided({"findings": [held], "kind": "request"}, {}, tuned("*", "off")).verdict == "hold"
}

test_a_change_of_policy_is_always_held if {
	every to in ["off", "deny"] {
		verdict(object.union(held, {"rule": "policy-change"}), tuned("*", to), tuned("*", to)) == "hold"
	}
}

test_a_repair_is_held if {
	lib.summary(decided({"findings": [], "broken": "why"}, tuned("*", "off"), {}).findings) == {"broken-policy hold"}
}
