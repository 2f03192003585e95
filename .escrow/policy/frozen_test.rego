package frozen_test

import data.escrow.lib
import data.frozen

sample := {"path": "internal/boundary/testdata/state-v1/ledger.db", "net": true}

test_an_edited_sample_is_denied if {
	found := frozen.findings with input as {"changes": [object.union(sample, {"status": "modified"})]}
	lib.summary(found) == {"frozen-format deny"}
}

test_a_new_sample_passes if {
	count(frozen.findings) == 0 with input as {"changes": [object.union(sample, {"status": "added"})]}
}

test_a_missing_status_does_not_allow if {
	count(frozen.findings) == 1 with input as {"changes": [sample]}
}
