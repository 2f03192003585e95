package escrow.rules.workflow_rights_test

import data.escrow.lib
import data.escrow.lib.ci_test as make
import data.escrow.rules.workflow_rights

judged(action) := lib.summary(found) if {
	found := workflow_rights.findings with input as action
}

on(event, wider) := {"triggers": [{"event": event, "line": 1, "wider": wider}]}

outsider(wider) := object.union(on("issues", wider), {"outsiders": ["issues"], "open": true, "privileges": ["outsider"]})

test_an_outsiders_event_is_held if judged(make.edited({}, outsider(true), [])) == {"workflow-trigger hold"}

test_an_old_outsiders_event_passes if judged(make.edited(outsider(false), outsider(false), [])) == set()

test_a_wider_release_is_held if judged(make.edited({"privileges": ["publishes"]}, on("push", true), [])) == {"privileged-trigger hold"}

test_wider_tests_pass if judged(make.edited({}, on("push", true), [])) == set()

test_a_workflow_that_goes_dormant_is_held if judged(make.edited({}, on("workflow_dispatch", true), [])) == {"workflow-dormant hold"}

test_a_new_manual_workflow_passes if judged(make.added(on("workflow_dispatch", true))) == set()

named(matched) := {"traits": [{"kind": "poses-as-check", "detail": "", "line": 1, "matched": matched}]}

test_the_checks_name_is_held if judged(make.edited({}, named(false), [])) == {"workflow-impostor hold"}

test_an_old_name_passes if judged(make.edited(named(true), named(true), [])) == set()

test_a_new_secret_is_held if judged(make.edited({"secrets": ["A"]}, {"secrets": ["A", "B"]}, [])) == {"workflow-secret hold"}

test_fewer_secrets_pass if judged(make.edited({"secrets": ["A", "B"]}, {"secrets": ["A"]}, [])) == set()

may(scope, level) := {"permissions": [{"scope": scope, "level": level, "line": 2}]}

test_a_wider_token_is_held if {
	every action in [
		make.edited(may("contents", "read"), may("contents", "write"), []),
		make.edited({"limited": false}, may("id-token", "write"), []),
		make.edited({}, {"limited": false}, []),
		make.added(may("issues", "write")),
	] {
		judged(action) == {"workflow-permission hold"}
	}
}

test_a_tighter_token_passes if {
	judged(make.edited(may("*", "write"), may("contents", "write"), [])) == set()
	judged(make.edited({"limited": false}, may("issues", "write"), [])) == set()
}

machine(label, hosted) := {"runners": [{"label": label, "hosted": hosted, "known": false, "line": 6}]}

test_an_own_runner_is_held if judged(make.added(machine("self-hosted", false))) == {"workflow-runner hold"}

test_an_own_runner_for_outsiders_is_denied if judged(make.added(object.union(machine("self-hosted", false), outsider(false)))) == {"workflow-runner deny"}

test_a_hosted_runner_passes if judged(make.added(machine("macos-15", true))) == set()

cases := {"actions": "action-source hold", "images": "workflow-image hold"}

test_a_new_owner_or_a_lost_pin_is_held if {
	every key, want in cases {
		judged(make.added({key: [make.use("stranger", "v1", "version")]})) == {want}
		judged(make.edited({key: [make.use("x", "abc", "hash")]}, {key: [make.use("x", "v1", "version")]}, [])) == {want}
	}
}

test_a_known_owner_or_a_bump_passes if {
	every key, _ in cases {
		judged(make.added({key: [object.union(make.use("x", "v1", "version"), {"known": true})]})) == set()
		judged(make.edited({key: [make.use("x", "v1", "version")]}, {key: [make.use("x", "v2", "version")]}, [])) == set()
	}
}

test_an_inline_password_is_held if judged(make.added({"traits": [make.trait("inline-credentials", false)]})) == {"workflow-image hold"}
