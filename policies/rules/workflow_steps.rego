package escrow.rules.workflow_steps

import data.escrow.lib
import data.escrow.lib.ci

# METADATA
# title: workflow-injection
# description: A title, comment or branch name that is expanded into a script is run as code. Held where not just any outsider can reach it.
# custom:
#   verdict: deny
findings contains lib.advise(found, "pass the value in through env, and quote the variable in the script") if {
	some change in ci.changes
	some verdict in ["hold", "deny"]
	some found in ci.report("workflow-injection", verdict, change, {[text, traits[0].line, job.id] |
		some job in change.ci.jobs
		traits := ci.unmatched(job.after.traits, {"untrusted-script"})
		reach(job, traits) == verdict
		text := sprintf("expands %s into a script", [ci.listed({trait.detail | some trait in traits})])
	})
}

findings contains found if some found in gained("workflow-injection", "hold", "untrusted-code", "runs %s as code")

# A fault that some job had already is being moved or copied, not introduced.
reach(job, traits) := "deny" if {
	job.after.open
	some trait in traits
	not trait.known
	not strings.any_prefix_match(trait.detail, ["github.event.head_commit", "github.event.commits"]) # only a push has them
} else := "hold"

# METADATA
# title: workflow-untrusted-checkout
# description: Building a contributor's code on an outsider's event hands them the job's rights. Held if it is guarded or not seen to be built.
# custom:
#   verdict: deny
findings contains lib.advise(found, "build it on pull_request, and hand the result over as an artifact") if {
	some change in ci.changes
	some verdict in ["hold", "deny"]
	some found in ci.report("workflow-untrusted-checkout", verdict, change, {[text, trait.line, job.id] |
		some job in change.ci.jobs
		count(job.after.outsiders) > 0
		trait := head_trait(job)
		newly_open(job, trait)
		head_verdict(job, trait) == verdict
		text := sprintf("%s a contributor's code on %s", [head_verbs[trait.kind], ci.listed(job.after.outsiders)])
	})
}

head_verbs := {"runs-head": "checks out and builds", "checks-out-head": "checks out"}

head_trait(job) := [trait | some kind in ["runs-head", "checks-out-head"]; some trait in job.after.traits; trait.kind == kind][0]

newly_open(job, _) if count(ci.had(job, "outsiders")) == 0

newly_open(job, trait) if not trait.kind in {old.kind | some old in ci.had(job, "traits")}

head_verdict(job, trait) := reach(job, [trait]) if {
	trait.kind == "runs-head"
} else := "hold"

# METADATA
# title: workflow-secret-dump
# description: No job needs every secret written into a script or a variable, and no new workflow posts a registry's key to another host.
# custom:
#   verdict: deny
findings contains lib.advise(found, "name each secret that the step needs") if {
	some change in ci.changes
	some verdict in ["hold", "deny"]
	some found in ci.report("workflow-secret-dump", verdict, change, {["writes out every secret at once", trait.line, job.id] |
		some job in change.ci.jobs
		some trait in ci.unmatched(job.after.traits, {"all-secrets"})
		unless_known(trait) == verdict
	})
}

findings contains found if {
	some change in ci.changes
	verdict := object.get({"added": "deny"}, change.status, "hold")
	some found in ci.report("workflow-secret-dump", verdict, change, notes(change, "sends-secret", "sends %s"))
}

unless_known(trait) := "hold" if {
	trait.known
} else := "deny"

# METADATA
# title: workflow-environment
# description: An outsider's text in GITHUB_ENV or GITHUB_PATH steers later steps; insecure commands and debug logs undo the runner's guards.
# custom:
#   verdict: hold
findings contains found if some found in gained("workflow-environment", "hold", "untrusted-environment", "writes %s")

findings contains found if some found in gained("workflow-environment", "hold", "unsafe-setting", "switches on %s")

# METADATA
# title: workflow-artifact
# description: Whoever can read an artifact gets the token in the checkout, or the key file, that was uploaded with it.
# custom:
#   verdict: hold
findings contains found if some found in gained("workflow-artifact", "hold", "exposes-files", "uploads %s")

# METADATA
# title: workflow-guard
# description: A condition that is always true guards nothing, and an outsider can make a bot the actor.
# custom:
#   verdict: hold
findings contains found if some found in gained("workflow-guard", "hold", "constant-guard", "has a condition that is always true%s")

findings contains found if some found in gained("workflow-guard", "hold", "actor-guard", "trusts a bot by %s, which names only who acted last")

# METADATA
# title: workflow-agent
# description: An AI agent in a job obeys the issue or comment that it reads, with the job's tools and secrets.
# custom:
#   verdict: hold
findings contains found if some found in gained("workflow-agent", "hold", "agent-reads-outsider", "gives an outsider's text to %s")

# METADATA
# title: workflow-unknown
# description: What an expression that does not parse, or an unknown key in a privileged job, does cannot be told.
# custom:
#   verdict: hold
findings contains found if some found in gained("workflow-unknown", "hold", "unparsed-expression", "has an expression that does not parse%s")

findings contains found if {
	some change in ci.changes
	some found in ci.report("workflow-unknown", "hold", change, {[sprintf("is privileged, and has the unknown key %q", [trait.detail]), trait.line, job.id] |
		some job in change.ci.jobs
		ci.privileged(job)
		some trait in ci.unmatched(job.after.traits, {"unknown-key"})
	})
}

# METADATA
# title: ci-check-weakened
# description: A scanner or test that is removed, skipped or allowed to fail lets the next change through.
# custom:
#   verdict: hold
findings contains found if {
	some change in ci.changes
	some found in ci.report("ci-check-weakened", "hold", change, {[text, job.line, job.id] |
		some job in change.ci.jobs
		some check in job.before.traits
		check.kind in {"scanner", "tests"}
		text := weakened(job, check)
	})
}

weakened(job, check) := sprintf("skips %s, or lets it fail", [check.detail]) if {
	some soft in ci.unmatched(job.after.traits, {"soft-check"})
	soft.detail == check.detail
	count(traits_like(job.after, check)) < count(traits_like(job.before, check))
} else := sprintf("no longer runs %s, nor does any other", [check.detail]) if {
	not check.matched == true
	dropped(job, check)
} else := sprintf("no longer runs %s on a push or a pull request", [check.detail]) if {
	job.after
	checks_changes(job.before)
	not checks_changes(job.after)
}

traits_like(form, check) := [trait | some trait in form.traits; [trait.kind, trait.detail] == [check.kind, check.detail]]

# A test command can be swapped for one that is not known here, but not for nothing.
dropped(_, check) if check.kind == "scanner"

dropped(job, _) if not job.after

dropped(job, _) if {
	count(job.after.steps) < count(job.before.steps)
	every step in job.after.steps {
		step.matched
	}
}

checks_changes(form) if {
	some trigger in form.triggers
	trigger.event in {"push", "pull_request", "pull_request_target", "merge_group", "workflow_call", "pipeline"}
	not ignores_everything(trigger)
}

ignores_everything(trigger) if {
	some filter in trigger.filters
	regex.match(`^(paths|branches)-ignore: (.*, )?\*\*(/\*+)?(,|$)`, filter)
}

gained(rule, verdict, kind, text) := {found |
	some change in ci.changes
	some found in ci.report(rule, verdict, change, notes(change, kind, text))
}

notes(change, kind, text) := {[sprintf(text, [ci.listed({trait.detail | some trait in traits})]), traits[0].line, job.id] |
	some job in change.ci.jobs
	traits := ci.introduced(job, kind)
}
