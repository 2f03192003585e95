package escrow.rules.names

import data.escrow.lib

# METADATA
# title: git-lookalike
# description: Some file system takes the path for .git, or for a place outside the checkout.
# custom:
#   verdict: deny
findings contains lib.advise(lib.deny("git-lookalike", change, "would be checked out into .git or outside the checkout"), "rename it in every commit") if {
	some change in input.changes
	regex.match(`(^|/)(\.git|\.\.)(/|$)`, change.folded)
	not change.status == "deleted"
}

# METADATA
# title: path-collision
# description: On macOS and Windows one of the two files silently replaces the other.
# custom:
#   verdict: hold
findings contains lib.hold("path-collision", change, sprintf("is the same name as %q on macOS and Windows", [change.collides])) if {
	some change in input.changes
	change.collides != ""
}
