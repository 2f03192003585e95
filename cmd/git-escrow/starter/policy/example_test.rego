# Run these with "git escrow policy test".
package example_test

import data.escrow.lib
import data.example

test_an_edited_migration_is_held if {
	found := example.findings with input as {"changes": [{"path": "db/migrations/001.sql", "status": "modified", "net": true}]}
	lib.summary(found) == {"old-migration hold"}
}

test_a_new_migration_passes if {
	found := example.findings with input as {"changes": [{"path": "db/migrations/002.sql", "status": "added", "net": true}]}
	count(found) == 0
}
