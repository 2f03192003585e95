package escrow.rules.agent_settings

import data.escrow.lib

# METADATA
# title: agent-home
# description: An agent's own hooks and settings also steer its later runs outside the sandbox.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("agent-home", change, message) if {
	input.files.profile != ""
	some change in input.changes
	message := sprintf("changes what %s does in later runs, outside the sandbox too", [input.files.profile])
}
