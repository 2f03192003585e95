package escrow.rules.binaries_test

import data.escrow.lib
import data.escrow.rules.binaries

judged(changes) := lib.summary(findings) if findings := binaries.findings with input as {"changes": changes}

binary(path, format) := {"path": path, "folded": path, "status": "added", "new_blob": "b1", "binary": true, "manifest": {"format": format}}

test_what_nobody_can_review_is_held if {
	every pair in [["logo.png", "program"], ["data.xz", "archive"], ["tests/good.bin", "unknown"], ["app.js", "unknown"], ["app.js", "media"]] {
		judged([binary(pair[0], pair[1])]) == {"opaque-binary hold"}
	}
}

test_pictures_and_plain_data_pass if {
	every pair in [["tests/shot.png", "media"], ["assets/level.dat", "unknown"], ["run.ps1", "text"]] {
		judged([binary(pair[0], pair[1])]) == set()
	}
}

test_a_move_passes_and_a_disguise_does_not if {
	judged([binary("new/tool", "program"), {"path": "old/tool", "status": "deleted", "old_blob": "b1"}]) == set()
	judged([binary("bin/git", "program"), {"path": "old/tool", "status": "deleted", "old_blob": "b1"}]) == {"opaque-binary hold"}
}

test_a_later_deletion_is_no_move if {
	added := object.union(binary("tool", "program"), {"commit": "c1"})
	judged([added, {"path": "tool", "commit": "c2", "status": "deleted", "old_blob": "b1"}]) == {"opaque-binary hold"}
}

test_a_missing_fact_does_not_allow if judged([{"path": "a", "binary": true}]) == {"opaque-binary hold"}
