package escrow.rules.privileged

import data.escrow.lib.ci

# METADATA
# title: privileged-job
# description: A job that publishes, feeds a release, or holds a secret, an environment or a write token does what its text says with those rights.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("privileged-job", "hold", change, {[text, job.line, job.id] |
		some job in change.ci.jobs
		ci.privileged(job)
		text := edit(job)
	})
}

edit(job) := sprintf("%s, and is removed", [ci.standing(job.before.privileges)]) if {
	not job.after
} else := sprintf("is new, and %s", [ci.standing(unexplained(job))]) if {
	not job.before
	count(unexplained(job)) > 0
} else := sprintf("%s, and changes its %s", [ci.standing(job.before.privileges), ci.listed(keys)]) if {
	not job.before.privileges == []
	job.before
	keys := {object.get(plain_words, key, key) | some key in job.differs; not told_elsewhere(job, key)}
	count(keys) > 0
} else := concat(" ", ["now", ci.standing(gained)]) if {
	job.before
	gained := {privilege | some privilege in unexplained(job); not privilege in job.before.privileges}
	count(gained) > 0
}

plain_words := {"if": "condition", "runs-on": "runner", "uses": "workflow", "with": "inputs", "reach": "branches"}

# The privileges that no other rule reports when a job gains them.
unexplained(job) := {privilege | some privilege in job.after.privileges; not explained(job, privilege)}

explained(job, "secret") if count(job.after.secrets) > 0

explained(job, "write") if count(ci.new_writes(job)) > 0

explained(job, "outsider") if {
	some trigger in job.after.triggers
	trigger.event in job.after.outsiders
}

# Other rules judge these, and let them be tightened.
told_elsewhere(_, key) if key in {"permissions", "triggers", "secrets", "privileges", "traits"}

told_elsewhere(job, "reach") if {
	some key in job.differs
	key in {"if", "needs", "rules", "only"}
}

told_elsewhere(job, "reach") if {
	some trigger in job.after.triggers
	trigger.wider
}

told_elsewhere(job, "pins") if count(pins(job)) > 0

told_elsewhere(job, key) if lost(job)[key]

# METADATA
# title: action-pin
# description: A fork's commit resolves under its parent's name, so a routine bump in a privileged job can bring in anyone's code. A release of the owner's that has stood for a week passes.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("action-pin", "hold", change, {[text, min({use.line | some [_, use] in moved}), job.id] |
		some job in change.ci.jobs
		ci.privileged(job)
		moved := {[old, use] | some [old, use] in ci.repinned(job, "actions"); not is_safe_bump(old, use)} | ci.repinned(job, "images")
		text := sprintf("is privileged, and moves %s", [ci.listed({bump(old, use) | some [old, use] in moved})])
	})
}

is_safe_bump(_, use) if use.standing == "released"

# Whoever can make the new tag could move the old one, such as v4, at any time.
is_safe_bump(old, use) if {
	regex.match(`^v\d{1,3}$`, old.ref)
	regex.match(`^v[1-9]\d{0,2}(\.\d+){0,2}$`, use.ref)
	not startswith(old.ref, "v0")
	major(use) >= major(old)
	not use.standing == "untagged"
}

major(use) := to_number(split(substring(use.ref, 1, -1), ".")[0])

bump(old, use) := sprintf("%s from %s to %s%s", [use.name, ci.short(old), ci.short(use), object.get(doubts, object.get(use, "standing", ""), "")])

doubts := {
	"young": " (a tag that escrow has not seen for long enough)",
	"moved": " (a tag that has moved)",
	"untagged": " (no tag of that repository)",
	"off-branch": " (on no branch of that repository)",
	"unanswered": " (that repository gave no answer)",
}

pins(job) := ci.repinned(job, "actions") | ci.repinned(job, "images")

# METADATA
# title: release-safeguard
# description: An environment, a needed job, a condition, signing and validation are what stand between a commit and a release.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("release-safeguard", "hold", change, {[concat(" ", ["loses", ci.listed(words)]), job.line, job.id] |
		some job in change.ci.jobs
		words := {word | some word in lost(job)}
		count(words) > 0
	})
}

lost(job) := {key: word |
	releases(job)
	job.before
	job.after
	some key in ["environment", "needs", "if", "signing", "validation"]
	word := loss(job, key)
}

releases(job) if {
	some side in ["before", "after"]
	some privilege in job[side].privileges
	privilege in {"publishes", "environment", "feeds", "called"}
}

loss(job, "environment") := sprintf("its environment %q", [job.before.environment]) if {
	job.before.environment != ""
	job.after.environment == ""
}

loss(job, "needs") := concat(" ", ["its wait for", ci.listed(dropped)]) if {
	dropped := {need | some need in job.before.needs; not need in job.after.needs}
	count(dropped) > 0
}

loss(job, "if") := "its condition" if {
	job.before.conditional
	not job.after.conditional
}

loss(job, "signing") := "a signing step" if count(ci.unmatched(job.before.traits, {"signs"})) > 0

loss(job, "validation") := sprintf("validation (%s)", [ci.unmatched(job.after.traits, {"skips-validation"})[0].detail])

# METADATA
# title: release-input
# description: A cache, or another run's artifact, can be written by a job that an outsider's code ran in.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("release-input", "hold", change, {[sprintf(inputs[trait.kind], [trait.detail]), trait.line, job.id] |
		some job in change.ci.jobs
		releases(job)
		some trait in ci.unmatched(job.after.traits, object.keys(inputs))
	})
}

inputs := {
	"restores-cache": "is part of a release, and starts to restore a cache (%s)",
	"foreign-artifact": "is part of a release, and starts to take artifacts from another run (%s)",
}
