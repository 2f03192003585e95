package escrow.rules.tools

import data.escrow.lib
import data.escrow.lib.manifest
import data.escrow.lib.publishers

# METADATA
# title: agent-settings
# description: Hooks, tool servers and permissions act in the next agent session, on a machine with credentials.
# custom:
#   verdict: hold
findings contains lib.hold("agent-settings", entry, manifest.alters(entry, "a file that a coding agent runs or obeys")) if {
	some entry in manifest.entries
	entry.role == "agent-settings"
	not is_harmless_to_agent(entry)
}

is_harmless_to_agent(entry) if regex.match(`^(\$schema|model|theme|includeCoAuthoredBy|attribution\.\w+|cleanupPeriodDays)$`, entry.name)

is_harmless_to_agent(entry) if [entry.name, entry.status] in {["permissions.deny", "added"], ["permissions.ask", "added"], ["permissions.allow", "deleted"]}

# METADATA
# title: agent-instructions
# description: Every later agent session takes these files as orders.
# custom:
#   verdict: hold
findings contains lib.at_merge(lib.hold("agent-instructions", entry, manifest.alters(entry, "instructions to coding agents"))) if {
	some entry in manifest.entries
	entry.role == "agent-instructions"
}

# METADATA
# title: editor-runs
# description: An editor or dev container runs it when the folder is opened.
# custom:
#   verdict: hold
findings contains lib.hold("editor-runs", entry, "has a task that runs when the folder is opened") if {
	some entry in manifest.introduced
	entry.kind == "autorun"
}

findings contains lib.hold("editor-runs", entry, manifest.alters(entry, "a file that an editor runs")) if {
	some entry in manifest.introduced
	runs_in_editor(entry)
}

runs_in_editor(entry) if entry.role == "editor-script"

# Extensions invent their own settings, so those that name a program are told by their words.
runs_in_editor(entry) if {
	entry.role == "editor-settings"
	entry.kind == "setting"
	regex.match(
		concat("|", [
			`(path|executable|command|cmd|binary|interpreter|runtime|tsdk|\.home|tools|wrapper|script|shell)($|\.)`,
			`(env|envfile|envvars|args|arguments|flags)($|\.)|terminal\.integrated|automatictasks|autoapprove|autorun|workspace\.trust`,
			`^(mcp|chat|claude-?code|agent|context_servers|recommendations|auto_install_extensions|http\.proxy|remote)\b|runonsave|\.instructions`,
		]),
		lower(entry.name),
	)
}

runs_in_editor(entry) if {
	entry.role == "dev-container"
	not regex.match(`^(name|\$schema|forwardPorts|portsAttributes\..*|hostRequirements\..*|customizations\.vscode\.settings\.(editor|files)\..*)$`, entry.name)
}

# METADATA
# title: git-hook
# description: A hook manager runs it at the next commit, checkout or push. A pre-commit hook from an official publisher, or one already in use, passes.
# custom:
#   verdict: hold
findings contains lib.hold("git-hook", entry, manifest.alters(entry, "a git hook")) if {
	some entry in manifest.introduced
	entry.role == "git-hook"
}

findings contains lib.hold("git-hook", entry, manifest.does(entry, "the git hooks of")) if {
	some entry in manifest.introduced
	entry.kind == "hook"
	not is_official(entry)
}

is_official(entry) if entry.name in {concat("", ["https://github.com/", owner]) | some owner in publishers.of["hook-owner"]}

# METADATA
# title: hook-bump
# description: A new revision of a pre-commit hook is new code on each developer's machine. It is off because it is routine.
# custom:
#   verdict: "off"
findings contains lib.off("hook-bump", entry, manifest.does(entry, "the revision of")) if {
	some entry in manifest.introduced
	entry.kind == "hook-version"
	entry.status == "modified"
}

# METADATA
# title: startup-code
# description: A shell runs it on entering the folder, or Python each time it starts.
# custom:
#   verdict: hold
findings contains lib.hold("startup-code", entry, manifest.alters(entry, what)) if {
	some entry in manifest.introduced
	what := {"shell-hook": "a file that a shell runs on entering the folder", "python-startup": "a file that Python runs when it starts"}[entry.role]
}
