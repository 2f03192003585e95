package escrow.rules.workflow_steps_test

import data.escrow.lib
import data.escrow.lib.ci_test as make
import data.escrow.rules.workflow_steps

judged(action) := lib.summary(found) if {
	found := workflow_steps.findings with input as action
}

cases := {
	"untrusted-script": "workflow-injection hold",
	"untrusted-code": "workflow-injection hold",
	"all-secrets": "workflow-secret-dump deny",
	"sends-secret": "workflow-secret-dump deny",
	"untrusted-environment": "workflow-environment hold",
	"unsafe-setting": "workflow-environment hold",
	"exposes-files": "workflow-artifact hold",
	"constant-guard": "workflow-guard hold",
	"actor-guard": "workflow-guard hold",
	"agent-reads-outsider": "workflow-agent hold",
	"unparsed-expression": "workflow-unknown hold",
}

does(kind, matched) := {"traits": [make.trait(kind, matched)]}

open(kind, more) := object.union_n([does(kind, false), {"outsiders": ["issues"], "open": true}, more])

test_a_new_trait_is_found if {
	every kind, want in cases {
		judged(make.added(does(kind, false))) == {want}
	}
}

test_an_old_trait_passes if {
	every kind, _ in cases {
		judged(make.edited(does(kind, true), does(kind, true), [])) == set()
	}
}

test_what_any_outsider_reaches_is_denied if {
	every kind, rule in {"untrusted-script": "workflow-injection", "runs-head": "workflow-untrusted-checkout"} {
		judged(make.added(open(kind, {}))) == {concat(" ", [rule, "deny"])}
		judged(make.added(open(kind, {"open": false}))) == {concat(" ", [rule, "hold"])}
		judged(make.added(open(kind, {"traits": [object.union(make.trait(kind, false), {"known": true})]}))) == {concat(" ", [rule, "hold"])}
	}
}

test_opening_an_old_checkout_to_outsiders_is_denied if {
	judged(make.edited(does("runs-head", true), open("runs-head", {}), [])) == {"workflow-untrusted-checkout deny"}
}

test_building_a_pull_request_with_no_rights_passes if judged(make.added(does("runs-head", false))) == set()

test_an_old_workflow_that_sends_a_secret_is_held if judged(make.edited({}, does("sends-secret", false), [])) == {"workflow-secret-dump hold"}

test_an_unknown_key_counts_in_a_privileged_job_alone if {
	judged(make.added(object.union(does("unknown-key", false), {"privileges": ["write"]}))) == {"workflow-unknown hold"}
	judged(make.added(does("unknown-key", false))) == set()
}

test_a_weakened_check_is_held if {
	every action in [
		make.edited(does("scanner", false), {}, []),
		make.edited(does("tests", true), does("soft-check", false), []),
		make.edited(does("tests", true), {"triggers": [{"event": "schedule"}]}, []),
		make.removed(does("tests", false)),
	] {
		judged(action) == {"ci-check-weakened hold"}
	}
}

test_a_moved_scanner_or_another_test_command_passes if {
	judged(make.removed(does("scanner", true))) == set()
	judged(make.edited(does("tests", false), {}, [])) == set()
}
