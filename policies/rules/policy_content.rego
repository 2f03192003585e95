package escrow.rules.policy_content

import data.escrow.lib

# METADATA
# title: content-unread
# description: One of your own rules asks for a file's content and cannot have it, so a person reads it instead.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("content-unread", change, sprintf("a rule asks for its content, which %s", [change.content.unread])) if {
	some change in [change | some change in input.changes; change.content]
	not change.content.unread == ""
}
