package escrow.rules.ci_scripts_test

import data.escrow.lib
import data.escrow.lib.ci_test as make
import data.escrow.rules.ci_scripts

judged(action) := lib.summary(found) if {
	found := ci_scripts.findings with input as action
}

cases := {
	"remote-script": "ci-remote-script hold",
	"encoded-script": "ci-encoded-script deny",
	"decoded-script": "ci-encoded-script hold",
}

in_job_and_file(trait) := [make.added({"traits": [trait]}), make.file("modified", {"kind": "file", "traits": [trait]})]

test_a_new_trait_is_found if {
	every kind, want in cases {
		every action in in_job_and_file(make.trait(kind, false)) {
			judged(action) == {want}
		}
	}
}

test_an_old_trait_passes if {
	every kind, _ in cases {
		every action in in_job_and_file(make.trait(kind, true)) {
			judged(action) == set()
		}
	}
}
