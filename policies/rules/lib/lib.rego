# Helpers for the built-in rules and for custom ones.
package escrow.lib

# A finding. Its place is a change, or any object with a path, line, job, commit or when.
hold(rule, place, message) := finding(rule, "hold", place, message)

deny(rule, place, message) := finding(rule, "deny", place, message)

# The finding of an optional rule. It counts once a setting gives the rule a verdict.
off(rule, place, message) := finding(rule, "off", place, message)

finding(rule, verdict, place, message) := object.union(
	object.filter(place, {"path", "line", "job", "commit", "when"}),
	{"rule": rule, "verdict": verdict, "message": message},
)

# A place within a change, such as at(change, {"line": 3}).
at(change, more) := object.union(object.filter(change, {"path", "commit"}), more)

# A finding that can do nothing before it is merged or tagged. Any other counts from the push.
at_merge(found) := object.union(found, {"when": "merge"})

# A finding with what the proposer can do about it.
advise(found, next) := object.union(found, {"next": next})

# Only an actor who is known to be a person is not an agent.
agent if not input.actor.agent == false

# For tests: {"rule verdict", ...}.
summary(findings) := {concat(" ", [found.rule, found.verdict]) | some found in findings}

# The roles of the files that a tool on the user's machine runs or obeys by itself.
host_roles := {
	"agent-settings", "agent-instructions", "editor-settings", "editor-script", "dev-container", "git-hook", "hook-config",
	"git-settings", "shell-hook", "registry-config", "install-hook", "python-startup", "settings-folder",
}
