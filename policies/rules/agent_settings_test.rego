package escrow.rules.agent_settings_test

import data.escrow.lib
import data.escrow.rules.agent_settings

found(agent) := lib.summary(findings) if {
	findings := agent_settings.findings with input as {"files": {"profile": agent}, "changes": [{"path": "settings.json"}]}
}

test_an_agents_settings_are_held if found("claude") == {"agent-home hold"}

test_a_checkouts_file_of_that_name_passes if found("") == set()
