package frozen

import data.escrow.lib

# METADATA
# title: frozen-format
# description: The state folders of released formats prove that old data still opens, so they never change.
# custom:
#   verdict: deny
findings contains lib.advise(found, "add a folder for the new version, and leave this one as it is") if {
	some change in input.changes
	escrow.match_path("/internal/boundary/testdata/state-v*/", change.path)
	change.net
	not change.status == "added"
	found := lib.deny("frozen-format", change, "changes a released format's sample")
}
