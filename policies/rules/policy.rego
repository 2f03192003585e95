package escrow.rules.policy

import data.escrow.lib

# METADATA
# title: policy-change
# description: A change to .escrow/ decides how later changes are judged. No setting tunes this rule, and loosening another takes that rule's quorum.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("policy-change", change, "changes the repository's escrow policy") if {
	some change in input.changes
	regex.match(`^\.escrow(/|$)`, change.folded)
}
