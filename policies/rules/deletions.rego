package escrow.rules.deletions

import data.escrow.lib

most := 50

# METADATA
# title: mass-deletion
# description: More than 50 files go at once. Moved and vendored files do not count.
# custom:
#   verdict: hold
findings contains lib.at_merge(lib.hold("mass-deletion", {"path": first}, sprintf("is one of %d files that are deleted", [count(lost)]))) if {
	some change in input.changes
	change.status == "deleted"
	change.path == first
}

first := min(lost) if count(lost) > most

lost := paths if {
	count(deleted) > most
	kept := {blob | some change in input.changes; not change.net == false; blob := change.new_blob}
	paths := [change.path | some change in deleted; not object.get(change, "old_blob", "?") in kept]
}

deleted := [change |
	some change in input.changes
	change.status == "deleted"
	not change.net == false
	not change.manifest.role == "vendored"
]
