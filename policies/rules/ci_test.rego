package escrow.rules.ci_test

import data.escrow.lib
import data.escrow.lib.ci_test as make
import data.escrow.rules.ci

judged(action) := lib.summary(found) if {
	found := ci.findings with input as action
}

test_an_unreadable_file_is_held if judged(make.file("modified", {"unreadable": "line 3"})) == {"ci-unreadable hold"}

test_deleting_an_unreadable_file_is_held if judged(make.file("deleted", {"was_unreadable": "line 3"})) == {"ci-unreadable hold"}

test_a_repair_passes if judged(make.file("modified", {"was_unreadable": "line 3"})) == set()

run_by(caller) := make.file("modified", {"kind": "file", "run_by": [object.union({"path": "r.yml", "job": "ship", "part": ""}, caller)]})

test_a_privileged_jobs_script_is_held if judged(run_by({"privileges": ["publishes"]})) == {"privileged-file hold"}

test_a_script_of_a_job_with_unknown_privileges_is_held if judged(run_by({})) == {"privileged-file hold"}

test_a_test_script_passes if judged(run_by({"privileges": []})) == set()

test_another_systems_file_is_held if judged(make.file("modified", {"kind": "config"})) == {"ci-config hold"}

test_a_comment_or_version_in_it_passes if {
	every edit in ["none", "versions"] {
		judged(make.file("modified", {"kind": "config", "edit": edit})) == set()
	}
}

test_a_displaced_folder_is_held if judged(make.file("added", {"switches": ".github/workflows"})) == {"ci-switched hold"}

test_a_workflow_that_displaces_nothing_passes if judged(make.file("added", {})) == set()

settings(kind, matched) := make.file("modified", {"kind": kind, "traits": [make.trait("hook", matched)]})

test_a_new_release_hook_is_held if judged(settings("release", false)) == {"release-settings hold"}

test_an_old_release_hook_passes if judged(settings("release", true)) == set()

test_a_new_service_or_hook_is_held if {
	judged(make.file("added", {"kind": "service"})) == {"ci-service hold"}
	judged(settings("service", false)) == {"ci-service hold"}
}

test_a_services_old_hook_passes if judged(settings("service", true)) == set()

bundle(sources) := make.file("modified", {"kind": "file", "bundle": {"action": "action.yml", "sources": sources}})

test_a_bundle_alone_is_held if judged(bundle(false)) == {"action-bundle hold"}

test_a_bundle_with_its_source_passes if judged(bundle(true)) == set()

test_a_bundle_among_a_tasks_files_is_held if judged(object.union(bundle(true), {"kind": "files"})) == {"action-bundle hold"}
