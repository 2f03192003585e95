package escrow.rules.workflow_rights

import data.escrow.lib.ci
import data.escrow.lib.publishers

# METADATA
# title: workflow-trigger
# description: On events such as pull_request_target and issue_comment, outsiders start a job that has the repository's rights.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("workflow-trigger", "hold", change, {[text, trigger.line, job.id] |
		some job in change.ci.jobs
		some trigger in job.after.triggers
		trigger.event in job.after.outsiders
		not trigger.wider == false
		text := sprintf("%s %s, which outsiders can cause", [runs_on(job, trigger), trigger.event])
	})
}

runs_on(job, trigger) := "now runs on" if {
	not trigger.event in had_events(job)
} else := "takes other inputs on" if {
	trigger.event in {"workflow_dispatch", "workflow_call"}
} else := "runs more widely on"

had_events(job) := {trigger.event | some trigger in ci.had(job, "triggers")}

# METADATA
# title: privileged-trigger
# description: A privileged job that starts from more branches, or by hand, can be run by more people.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("privileged-trigger", "hold", change, {[text, trigger.line, job.id] |
		some job in change.ci.jobs
		job.before
		ci.privileged(job)
		some trigger in job.after.triggers
		not trigger.wider == false
		not trigger.event in job.after.outsiders
		text := sprintf("is privileged, and %s %s", [runs_on(job, trigger), trigger.event])
	})
}

# METADATA
# title: workflow-dormant
# description: A workflow that is replaced by one that runs only on demand shows no run until someone wants it to.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	count({event | some job in change.ci.jobs; some event in had_events(job)} - on_demand) > 0
	some found in ci.report("workflow-dormant", "hold", change, {["now runs only on demand", job.after.triggers[0].line, job.id] |
		some job in change.ci.jobs
		count({trigger.event | some trigger in job.after.triggers} - on_demand) == 0
	})
}

on_demand := {"workflow_dispatch", "repository_dispatch"}

# METADATA
# title: workflow-secret
# description: A job that gains a secret, or inherits them all, can send it anywhere.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("workflow-secret", "hold", change, {[concat(" ", ["gains", ci.listed(names)]), job.line, job.id] |
		some job in change.ci.jobs
		names := {secret_name(change, name) | some name in job.after.secrets; not name in ci.had(job, "secrets")}
		count(names) > 0
	})
}

secret_name(change, name) := "any or all of the secrets" if {
	name == "*"
} else := concat("", ["$", name]) if {
	change.ci.system == "gitlab"
} else := concat(".", ["secrets", name])

# METADATA
# title: workflow-permission
# description: A token that can write, or can prove the job's identity to a cloud or registry, is as good as a secret.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("workflow-permission", "hold", change, {[text, min({p.line | some p in gained}), job.id] |
		some job in change.ci.jobs
		gained := ci.new_writes(job)
		text := sprintf("gains write permission for %s", [ci.listed({replace(p.scope, "*", "everything") | some p in gained})])
	})
}

findings contains found if {
	some change in ci.changes
	some found in ci.report("workflow-permission", "hold", change, {["loses its permissions block, and gets the forge's default", job.line, job.id] |
		some job in change.ci.jobs
		job.before.limited
		job.after
		not job.after.limited == true
	})
}

# METADATA
# title: workflow-impostor
# description: A job that can be named git-escrow/merge may pass for the check that guards the merge, so it never waits for that.
# custom:
#   verdict: hold
findings contains object.union(found, {"when": "push"}) if {
	some change in ci.changes
	some found in ci.report("workflow-impostor", "hold", change, {["can have the name of escrow's check on pull requests", trait.line, job.id] |
		some job in change.ci.jobs
		some trait in ci.unmatched(job.after.traits, {"poses-as-check"})
	})
}

# METADATA
# title: workflow-runner
# description: A self-hosted runner outlives the job and sits in someone's network. Denied if a new job opens a repository's first one to any outsider.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some verdict in ["hold", "deny"]
	some found in ci.report("workflow-runner", verdict, change, {[text, runners[0].line, job.id] |
		some job in change.ci.jobs
		runners := new_runners(change, job)
		runner_verdict(change, job, runners) == verdict
		text := sprintf("runs on %s, which is not a machine of the forge's%s", [ci.listed({r.label | some r in runners}), exposed(job)])
	})
}

new_runners(change, job) := [runner |
	some runner in job.after.runners
	not runner.hosted == true
	not runner.label in {old.label | some old in ci.had(job, "runners")}
	not usual(change, runner)
]

# On other forges nearly every runner is the project's own, so only a new label is news.
usual(change, runner) if {
	change.ci.system != "github"
	runner.known
}

runner_verdict(change, job, runners) := "deny" if {
	change.ci.system == "github"
	not job.before
	job.after.open
	some runner in runners
	[runner.label, runner.known] == ["self-hosted", false]
} else := "hold"

exposed(job) := ", at the call of outsiders" if {
	count(job.after.outsiders) > 0
} else := ""

# METADATA
# title: action-source
# description: An action or include from a new owner, or one that is no longer pinned, is code that nobody here has read.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("action-source", "hold", change, strangers(change, "actions") | unpinned(change, "actions"))
}

# METADATA
# title: workflow-image
# description: An image from a new publisher, or with its digest dropped, is unread code; a registry password belongs in a secret.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	inline := {["has a registry password written in the file", trait.line, job.id] |
		some job in change.ci.jobs
		some trait in ci.unmatched(job.after.traits, {"inline-credentials"})
	}
	some found in ci.report("workflow-image", "hold", change, ((strangers(change, "images") | unpinned(change, "images")) | inline))
}

strangers(change, key) := {[sprintf("uses %s, from an owner that is new to this repository", [use.name]), use.line, job.id] |
	some job in change.ci.jobs
	some use in job.after[key]
	not use.known == true
	not use.owner in ({""} | publishers.of[key])
	not use.name in {old.name | some old in ci.had(job, key)}
}

unpinned(change, key) := {[text, use.line, job.id] |
	some job in change.ci.jobs
	some [old, use] in ci.repinned(job, key)
	ci.loosened(old, use)
	[key, old.pin] != ["images", "version"]
	text := sprintf("unpins %s: from %s to %s", [use.name, ci.short(old), ci.short(use)])
}
