package escrow.rules.ci_scripts

import data.escrow.lib
import data.escrow.lib.ci
import data.escrow.lib.reach

# METADATA
# title: ci-remote-script
# description: Code that is downloaded and run with no checksum can change without a commit.
# custom:
#   verdict: hold
findings contains lib.advise(found, "download it to a file, and check its checksum before it is run") if {
	some change in ci.changes
	some found in gained("ci-remote-script", "hold", change, "remote-script", "runs code from %s with no checksum")
}

# METADATA
# title: ci-encoded-script
# description: Code that is carried encoded and decoded into a shell is hidden from review. Held if it comes from elsewhere.
# custom:
#   verdict: deny
findings contains lib.advise(found, "write the commands out in plain text") if {
	some change in ci.changes
	some found in gained("ci-encoded-script", "deny", change, "encoded-script", "decodes a blob and runs it with %s")
}

findings contains found if {
	some change in ci.changes
	some found in gained("ci-encoded-script", "hold", change, "decoded-script", "runs decoded data (%s)")
}

gained(rule, verdict, change, kind, text) := in_jobs | in_file if {
	in_jobs := ci.report(rule, verdict, change, {[sprintf(text, [trait.detail]), trait.line, job.id] |
		some job in change.ci.jobs
		some trait in ci.introduced(job, kind)
	})
	in_file := {lib.finding(rule, verdict, lib.at(change, {"line": trait.line, "when": when}), sprintf(text, [trait.detail])) |
		some trait in ci.unmatched(change.ci.traits, {kind})
		when := reach.when(rule, [change.ci | change.ci.kind == "file"])
	}
}
