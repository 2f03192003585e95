package escrow.rules.scope

import data.escrow.lib

scope := input.task.scope

# METADATA
# title: scope-branch
# description: The task was started for other branches.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("scope-branch", {}, message) if {
	count(input.task.scope.branches) > 0
	ref := input.update.ref
	not within(ref)
	message := sprintf("%q is outside the task's branches, %s", [trim_prefix(ref, "refs/heads/"), concat(", ", scope.branches)])
}

within(ref) if {
	startswith(ref, "refs/heads/")
	escrow.match_name([trim_prefix(glob, "refs/heads/") | some glob in scope.branches], trim_prefix(ref, "refs/heads/"))
}

# METADATA
# title: scope-path
# description: The task was started for other paths.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("scope-path", change, message) if {
	count(input.task.scope.paths) > 0
	message := concat(" ", ["is outside the task's paths,", concat(", ", scope.paths)])
	some change in input.changes
	not is_within(change)
}

is_within(change) if escrow.match_path(scope.paths, change.path)
