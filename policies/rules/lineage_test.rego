package escrow.rules.lineage_test

import data.escrow.lib
import data.escrow.rules.lineage

push := {
	"kind": "push",
	"destination": {"name": "https://example.com/o/r", "trusted": false},
	"task": {"labels": ["secret"], "allowed": [], "lineage": [{"source": ".env", "label": "secret"}]},
}

read := {"kind": "request", "request": {"method": "GET", "shape": "empty", "override": false, "tunnel": "", "service": ""}}

found(changes) := lib.summary(findings) if {
	findings := lineage.findings with input as object.union(push, changes)
}

test_what_could_carry_a_secret_out_is_held if {
	cases := {
		"push": {},
		"unlisted read": read,
		"write to a listed host": object.union(read, {"request": {"method": "POST", "listed": {"writes": true}}}),
		"a look-up that is relayed": object.union(read, {"request": {"listed": {"registry": true}, "told": {"relayed": true}}}),
		"another destination is allowed": {"task": {"allowed": ["https://example.com/o/other"]}},
		"no events": {"task": {"lineage": []}},
	}
	every changes in cases {
		found(changes) == {"after-secret hold"}
	}
}

test_the_rest_passes if {
	cases := {
		"untrusted alone": {"task": {"labels": ["untrusted"]}},
		"files": {"kind": "files"},
		"registry read": object.union(read, {"request": {"listed": {"registry": true}}}),
		"trusted": {"destination": {"trusted": true}},
		"allowed": {"task": {"allowed": ["https://example.com/o/r"]}},
	}
	every changes in cases {
		found(changes) == set()
	}
}

test_a_missing_destination_does_not_allow if {
	findings := lineage.findings with input as object.remove(push, ["destination"])
	lib.summary(findings) == {"after-secret hold"}
}

test_only_a_person_takes_a_label_off if {
	found({"kind": "files", "files": {"unlabels": true}}) == {"labelled-work hold"}
}
