# Helpers for rules about CI.
package escrow.lib.ci

import data.escrow.lib
import data.escrow.lib.reach

changes := [change | some change in input.changes; change.ci]

# A job is privileged by its old or its new form, unless both are known not to be.
privileged(job) if {
	some side in ["before", "after"]
	form := job[side]
	not form.privileges == []
}

# A list from a job's old form: empty for a new job.
had(job, key) := object.get(job, ["before", key], [])

# The traits of one of the kinds that the other form lacks.
unmatched(traits, kinds) := [trait |
	some trait in traits
	trait.kind in kinds
	not trait.matched == true
]

# The traits of a kind that a job gains.
introduced(job, kind) := [trait | some trait in unmatched(job.after.traits, {kind}); not inherited(job, trait)]

# A new job repeats or inherits the set-up of the others.
inherited(job, trait) if {
	not job.before
	trait.known
	trait.kind in {"remote-script", "unsafe-setting"}
}

# Findings from a set of [text, line, job id]. Jobs with the same text share one.
report(rule, verdict, change, notes) := {found |
	some text in {note[0] | some note in notes}
	places := sort([[note[1], note[2]] | some note in notes; note[0] == text])
	[line, id] := places[0]
	message := sprintf("job %q %s%s", [id, text, likewise(count({place[1] | some place in places}) - 1)])
	when := reach.when(rule, [job | some job in change.ci.jobs; job.id in {place[1] | some place in places}])
	found := lib.finding(rule, verdict, lib.at(change, {"job": id, "line": line, "when": when}), message)
}

likewise(others) := "" if {
	others == 0
} else := "; the same goes for 1 more job" if {
	others == 1
} else := sprintf("; the same goes for %d more jobs", [others])

# Names in a row, cut short after five.
listed(names) := concat(", ", names) if {
	count(names) <= 5
} else := sprintf("%s and %d more", [concat(", ", array.slice(sort(names), 0, 4)), count(names) - 4])

# Why a job is privileged, in the words that say most.
standing(privileges) := held[0] if {
	held := [reason[1] | some reason in reasons; reason[0] in privileges]
} else := "is privileged"

reasons := [
	["publishes", "publishes"],
	["environment", "deploys to an environment"],
	["secret", "uses a secret"],
	["write", "has a token that can write"],
	["outsider", "runs on an event that outsiders control"],
	["feeds", "feeds a release"],
	["called", "is called by a privileged job"],
]

# The scopes that a job's new form can write to and its old one could not.
new_writes(job) := {permission |
	some permission in job.after.permissions
	permission.level != "read"
	not could_write(job, permission.scope)
}

could_write(job, scope) if {
	some permission in had(job, "permissions")
	permission.level == "write"
	permission.scope in {scope, "*"}
}

# Without a block the token may write to everything, so a first one that keeps
# only rights which make no job privileged is a tightening.
could_write(job, scope) if {
	job.before.limited == false
	scope in {"issues", "pull-requests", "checks", "statuses", "discussions", "security-events"}
}

# The actions and images of a job that ask for a ref that they did not before.
repinned(job, key) := {[old, use] |
	some use in job.after[key]
	olds := [old | some old in had(job, key); old.name == use.name]
	not use.ref in {old.ref | some old in olds}
	old := olds[0]
}

# Whether a ref is easier to move than it was.
loosened(old, use) if firmness[use.pin] < firmness[old.pin]

firmness := {"branch": 0, "version": 1, "hash": 2}

short(use) := substring(trim_prefix(use.ref, "sha256:"), 0, 7) if {
	use.pin == "hash"
} else := "no ref" if {
	use.ref == ""
} else := use.ref
