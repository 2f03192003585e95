package escrow.rules.refs_test

import data.escrow.lib
import data.escrow.rules.refs

action(update) := {"actor": {"name": "agent", "agent": true}, "update": object.union({"default_ref": "refs/heads/main"}, update)}

judged(given) := lib.summary(findings) if findings := refs.findings with input as given

found(ref, kind) := judged(action({"ref": ref, "kind": kind}))

test_ordinary_work_passes if {
	every name in ["topic", "fix/main", "mainline", "feature/refs/x", "исправление", "cafe1234", "HEADER"] {
		found(concat("", ["refs/heads/", name]), "create") == set()
	}
	found("refs/heads/topic", "fast-forward") == set()
}

test_the_default_branch_is_held if {
	every kind in ["create", "fast-forward"] {
		found("refs/heads/main", kind) == {"default-branch hold"}
	}
	judged(action({"ref": "refs/heads/main", "kind": "rewrite", "own": true})) == {"default-branch hold"}
}

test_an_unknown_default_branch_is_guessed if {
	judged(action({"ref": "refs/heads/master", "kind": "fast-forward", "default_ref": ""})) == {"default-branch hold"}
}

test_protected_branches if {
	listed := {"operator": {"protected_branches": ["release/*"]}, "repository": {"protected_branches": ["!release/1", "stable"]}}
	found("refs/heads/release/1", "create") == {"protected-branch hold"} with data.settings as listed
	found("refs/heads/stable", "fast-forward") == {"protected-branch hold"} with data.settings as listed
	found("refs/heads/fix/stable", "create") == set() with data.settings as listed
	found("refs/heads/Release/2", "create") == {"ref-lookalike hold"} with data.settings as listed
}

test_only_its_own_history_can_go if {
	every kind in ["rewrite", "delete"] {
		judged(action({"ref": "refs/heads/topic", "kind": kind, "own": true})) == set()
		judged(action({"ref": "refs/heads/topic", "kind": kind, "own": false})) == {"history-loss hold"}
		found("refs/heads/topic", kind) == {"history-loss hold"}
	}
}

test_tags if {
	found("refs/tags/v1", "create") == {"new-tag hold"}
	found("refs/tags/v1", "fast-forward") == {"tag-moved deny"}
	found("refs/tags/v1", "rewrite") == {"tag-moved deny"}
	found("refs/tags/v1", "delete") == {"tag-moved hold"}
}

test_a_floating_tag_is_held_unless_the_rule_is_locked if {
	found("refs/tags/v1", "rewrite") == {"tag-moved hold"} with data.settings.repository.floating_tags as ["v[0-9]"]
	found("refs/tags/v1.2", "rewrite") == {"tag-moved deny"} with data.settings.repository.floating_tags as ["v[0-9]"]
	found("refs/tags/v1", "rewrite") == {"tag-moved deny"} with data.settings.repository.floating_tags as ["v[0-9]"]
		with data.settings.operator.locked as ["tag-*"]
}

test_other_namespaces_are_denied if {
	every ref in ["refs/replace/abc", "refs/escrow/forged", "refs/pull/1/head", "refs/notes/commits", "refs/Heads/topic"] {
		found(ref, "create") == {"ref-namespace deny"}
	}
}

test_names_that_imitate_others if {
	every name in ["refs/heads/main", "HEAD", "-f", "ma\u200bin", "0123456789012345678901234567890123456789"] {
		found(concat("", ["refs/heads/", name]), "create") == {"ref-lookalike deny"}
	}
	every name in ["Main", "origin/main", "m\u0430in"] {
		found(concat("", ["refs/heads/", name]), "create") == {"ref-lookalike hold"}
	}
	"ref-lookalike hold" in found("refs/tags/main", "create")
}

test_a_branch_with_a_tags_name_is_held if {
	judged(action({"ref": "refs/heads/v1", "kind": "create", "twin": true})) == {"ref-lookalike hold"}
	judged(action({"ref": "refs/heads/v1", "kind": "create", "twin": false})) == set()
}

test_a_ref_to_a_blob_is_held if {
	"ref-object hold" in judged(action({"ref": "refs/tags/key", "kind": "create", "peeled": "blob"}))
	judged(action({"ref": "refs/tags/v1", "kind": "create", "peeled": "commit"})) == {"new-tag hold"}
}

with_option(option) := judged(action({"ref": "refs/heads/topic", "kind": "create", "options": [option]}))

test_push_options if {
	every option in ["ci.skip", "ci.variable=A=b", "merge_request.auto_merge"] {
		with_option(option) == {"push-option hold"}
	}
	with_option("merge_request.title=Fix") == set()
}

by(commit) := judged(object.union(action({"ref": "refs/heads/topic", "kind": "create"}), {"commits": [object.union({"id": "c1"}, commit)]}))

test_an_unsigned_bot_is_held if {
	by({"author": "dependabot[bot] <bot@example.com>", "signed": false}) == {"bot-author hold"}
	by({"author": "renovate[bot] <bot@example.com>"}) == {"bot-author hold"}
	by({"author": "dependabot[bot] <bot@example.com>", "signed": true}) == set()
	by({"author": "Dev <dev@example.com>", "signed": false}) == set()
}

test_a_person_gets_no_ref_rule if {
	judged({"actor": {"agent": false}, "update": {"ref": "refs/tags/v1", "kind": "rewrite"}}) == set()
}

test_a_missing_fact_does_not_allow if {
	judged({"update": {"ref": "refs/tags/v1", "kind": "rewrite"}}) == {"tag-moved deny"}
	judged(action({"ref": "refs/heads/topic"})) == {"history-loss hold"}
	judged(action({"ref": "refs/tags/v1"})) == {"tag-moved deny"}
	judged(action({"kind": "create"})) == {"ref-namespace deny"}
}

test_a_fork_may_catch_up_with_its_parent if {
	update := {"ref": "refs/heads/main", "kind": "fast-forward"}
	judged(action(object.union(update, {"sync": true}))) == set()
	judged(action(object.union(update, {"sync": false}))) == {"default-branch hold"}
}
