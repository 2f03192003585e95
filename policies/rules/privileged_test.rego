package escrow.rules.privileged_test

import data.escrow.lib
import data.escrow.lib.ci_test as make
import data.escrow.rules.privileged

judged(action) := lib.summary(found) if {
	found := privileged.findings with input as action
}

ships(more) := object.union({"privileges": ["publishes"]}, more)

test_an_edit_to_a_privileged_job_is_held if {
	every action in [
		make.edited(ships({}), ships({}), ["steps"]),
		make.edited(ships({}), {}, ["steps", "privileges"]),
		make.edited({}, ships({}), ["steps", "privileges"]),
		make.edited(ships({}), ships({}), ["pins"]),
		make.added(ships({})),
		make.removed(ships({})),
	] {
		judged(action) == {"privileged-job hold"}
	}
}

test_an_edit_to_another_job_passes if judged(make.edited({}, {}, ["steps", "strategy"])) == set()

test_what_other_rules_judge_is_left_to_them if {
	judged(make.edited(ships({}), ships({}), ["permissions", "triggers"])) == set()
	judged(make.edited({}, {"privileges": ["secret"], "secrets": ["A"]}, ["steps", "secrets", "privileges"])) == set()
}

pinned(ref) := {"actions": [make.use("x", ref, "hash")]}

test_a_moved_pin_is_held if judged(make.edited(ships(pinned("a")), ships(pinned("b")), ["pins"])) == {"action-pin hold"}

test_a_moved_pin_in_a_test_job_passes if judged(make.edited(pinned("a"), pinned("b"), ["pins"])) == set()

safeguards := {
	"environment": {"environment": "npm"},
	"needs": {"needs": ["test"]},
	"if": {"conditional": true},
	"traits": {"traits": [make.trait("signs", false)]},
}

test_a_lost_safeguard_is_held if {
	every key, had in safeguards {
		judged(make.edited(ships(had), ships({}), [key])) == {"release-safeguard hold"}
	}
}

test_a_test_job_may_lose_a_need if judged(make.edited(safeguards.needs, {}, ["needs"])) == set()

test_a_release_takes_no_new_input if {
	every kind in ["restores-cache", "foreign-artifact"] {
		takes := {"traits": [make.trait(kind, false)]}
		judged(make.edited(ships({}), ships(takes), ["traits"])) == {"release-input hold"}
		judged(make.edited({}, takes, ["traits"])) == set()
	}
}

bumped(old, ref, more) := make.edited(ships(pinned(old)), ships({"actions": [object.union(make.use("x", ref, "hash"), more)]}), ["pins"])

test_only_a_release_of_the_owners_passes if {
	judged(bumped("a", "b", {"standing": "released"})) == set()
	every standing in ["young", "moved", "untagged", "off-branch", "unanswered", "other"] {
		judged(bumped("a", "b", {"standing": standing})) == {"action-pin hold"}
	}
}

test_a_floating_tag_may_move_up if {
	judged(bumped("v4", "v5.1", {})) == set()
	every refs in [["v4", "v3"], ["v4.1.0", "v4.2.0"], ["v4", "v5-try"], ["v4", "main"]] {
		judged(bumped(refs[0], refs[1], {})) == {"action-pin hold"}
	}
}
