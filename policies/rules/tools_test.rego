package escrow.rules.tools_test

import data.escrow.lib
import data.escrow.rules.tools

found(role, entry) := lib.summary(findings) if {
	findings := tools.findings with input as {"changes": [{"path": "f", "manifest": {"role": role, "entries": [entry]}}]}
}

setting(name, status) := {"kind": "setting", "name": name, "status": status}

content(status) := {"kind": "content", "status": status}

test_agent_settings if {
	every entry in [setting("hooks.Stop.command", "added"), setting("permissions.allow", "added"), setting("permissions.deny", "deleted"), content("modified")] {
		found("agent-settings", entry) == {"agent-settings hold"}
	}
	every entry in [setting("model", "modified"), setting("permissions.deny", "added"), setting("permissions.allow", "deleted")] {
		found("agent-settings", entry) == set()
	}
}

test_agent_instructions if {
	found("agent-instructions", content("modified")) == {"agent-instructions hold"}
	found("package", content("modified")) == set()
}

test_editors if {
	found("editor-settings", {"kind": "autorun", "status": "added"}) == {"editor-runs hold"}
	found("editor-script", content("added")) == {"editor-runs hold"}
	found("dev-container", setting("initializeCommand", "added")) == {"editor-runs hold"}
	every name in ["python.defaultInterpreterPath", "task.allowAutomaticTasks", "chat.tools.autoApprove", "go.alternateTools.go"] {
		found("editor-settings", setting(name, "added")) == {"editor-runs hold"}
	}
}

test_looks_pass if {
	found("editor-settings", setting("editor.formatOnSave", "added")) == set()
	found("dev-container", setting("name", "modified")) == set()
	found("editor-script", content("deleted")) == set()
}

test_hooks if {
	found("git-hook", content("added")) == {"git-hook hold"}
	found("hook-config", {"kind": "hook", "name": "lint", "status": "modified"}) == {"git-hook hold"}
	found("hook-config", {"kind": "hook-version", "name": "r", "status": "modified"}) == {"hook-bump off"}
	found("hook-config", {"kind": "hook-version", "name": "r", "status": "added"}) == set()
	found("hook-config", {"kind": "hook", "name": "https://github.com/pre-commit", "status": "added"}) == set()
	found("git-hook", content("deleted")) == set()
}

test_startup_code if {
	found("shell-hook", content("modified")) == {"startup-code hold"}
	found("python-startup", content("added")) == {"startup-code hold"}
	found("shell-hook", content("deleted")) == set()
}

test_a_missing_fact_does_not_allow if {
	found("agent-settings", {"kind": "setting"}) == {"agent-settings hold"}
	found("shell-hook", {}) == {"startup-code hold"}
}
