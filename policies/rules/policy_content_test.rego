package escrow.rules.policy_content_test

import data.escrow.lib
import data.escrow.rules.policy_content

found(change) := lib.summary(findings) if {
	findings := policy_content.findings with input as {"changes": [object.union({"path": "a.sql"}, change)]}
}

test_unread_content_is_held if {
	found({"content": {"unread": "is too large"}}) == {"content-unread hold"}
}

test_content_that_was_read_or_not_asked_for_passes if {
	found({"content": {"unread": ""}}) == set()
	found({}) == set()
}
