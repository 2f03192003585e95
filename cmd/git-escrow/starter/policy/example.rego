# A rule adds findings. It cannot take away those of another rule.
# "git escrow policy input" prints what it sees, and "git escrow policy schema" every field.
package example

import data.escrow.lib

# The title is the rule's name in the settings.

# METADATA
# title: old-migration
# description: A migration that has run somewhere must not change.
# custom:
#   verdict: hold
findings contains lib.hold("old-migration", change, "changes an existing migration") if {
	some change in input.changes
	escrow.match_path("migrations/", change.path)

	# Name the safe case and negate it: then a missing fact holds, and does not allow.
	not change.status == "added"
	change.net
}
