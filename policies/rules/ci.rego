package escrow.rules.ci

import data.escrow.lib
import data.escrow.lib.ci
import data.escrow.lib.reach

# METADATA
# title: ci-unreadable
# description: A CI file that cannot be parsed, or is past a limit, could do anything.
# custom:
#   verdict: hold
findings contains lib.hold("ci-unreadable", change, concat(": ", ["cannot be read", change.ci.unreadable])) if {
	some change in ci.changes
	change.ci.unreadable != ""
}

findings contains lib.hold("ci-unreadable", change, message) if {
	some change in ci.changes
	change.status == "deleted"
	change.ci.was_unreadable != ""
	message := concat(": ", ["is deleted, and what it did cannot be read", change.ci.was_unreadable])
}

# METADATA
# title: privileged-file
# description: Whoever edits a script, make target, npm script or setting that a privileged job runs has that job's rights.
# custom:
#   verdict: hold
findings contains lib.hold("privileged-file", lib.at(change, {"job": caller.job, "when": when}), message) if {
	some change in ci.changes
	caller := [caller | some caller in change.ci.run_by; not caller.privileges == []][0]
	message := concat(", and ", [what(change, caller), use(caller)])
	when := reach.when("privileged-file", [change.ci])
}

use(caller) := sprintf("may be used by %s, which cannot be read", [caller.path]) if {
	"unreadable" in caller.privileges
} else := sprintf("is used by job %q of %s, which %s", [caller.job, caller.path, ci.standing(object.get(caller, "privileges", []))])

what(change, caller) := concat(" ", [caller.part, "changes"]) if {
	change.status == "modified"
	caller.part != ""
} else := concat(" ", ["is", change.status])

# METADATA
# title: ci-config
# description: The jobs of other CI systems are not read, so any edit but a comment or a version number is seen by a person.
# custom:
#   verdict: hold
findings contains lib.hold("ci-config", change, sprintf("is %s, and configures CI (%s)", [change.status, change.ci.system])) if {
	some change in ci.changes
	change.ci.kind == "config"
	not change.ci.edit in {"none", "versions"}
	not change.ci.unreadable != ""
}

# METADATA
# title: ci-switched
# description: A forge reads only the first workflow folder that it finds, so one new file can switch all checks off.
# custom:
#   verdict: hold
findings contains lib.hold("ci-switched", change, sprintf("changes whether the forge runs the workflows in %s", [change.ci.switches])) if {
	some change in ci.changes
	change.ci.switches != ""
}

# METADATA
# title: release-settings
# description: A release tool runs its hooks with the release's keys, and sends the result where its settings say.
# custom:
#   verdict: hold
findings contains lib.hold("release-settings", object.union(place, {"when": when}), message) if {
	some change in ci.changes
	change.ci.kind == "release"
	[place, message] := empowers(change)
	when := reach.when("release-settings", [change.ci])
}

# METADATA
# title: ci-service
# description: A hosted service that is switched on, or given commands, registries or the right to merge, acts with its own access.
# custom:
#   verdict: hold
findings contains lib.hold("ci-service", object.union(place, {"when": when}), message) if {
	some change in ci.changes
	change.ci.kind == "service"
	[place, message] := empowers(change)

	# The others build previews of branches.
	when := object.get({"dependabot": "merge", "renovate": "merge"}, change.ci.system, "push")
}

empowers(change) := [change, concat(" ", ["sets up", change.ci.system])] if {
	change.status == "added"
} else := [change, sprintf("changes settings of %s that are code, or in a form that is not read", [change.ci.system])] if {
	some trait in ci.unmatched(change.ci.traits, {"hook"})
	trait.detail == "code"
} else := [lib.at(change, {"line": gained[0].line}), message] if {
	gained := ci.unmatched(change.ci.traits, {"hook", "destination"})
	message := sprintf("gives %s a new %s: %s", [change.ci.system, concat(" and ", {t.kind | some t in gained}), ci.listed({t.detail | some t in gained})])
}

# METADATA
# title: action-bundle
# description: Nobody reads an action's built code, so it should change only with its source.
# custom:
#   verdict: hold
findings contains lib.hold("action-bundle", change, message) if {
	some change in ci.changes
	change.status != "deleted"
	bundle := change.ci.bundle
	message := sprintf("is the built code of %s, and %s", [bundle.action, unexplained(bundle)])
}

# A task's files are the sum of all its commits and edits, so a source among them explains nothing.
unexplained(bundle) := "changes though no source does" if {
	not bundle.sources == true
} else := "no pushed commit has it with its source" if {
	input.kind == "files"
}
