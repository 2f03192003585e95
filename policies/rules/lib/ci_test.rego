# Builds inputs for the tests of the CI rules.
package escrow.lib.ci_test

import data.escrow.lib.ci

# An unprivileged job, with some of its facts replaced.
form(more) := object.union(
	{
		"id": "unit", "line": 5, "privileges": [], "outsiders": [], "permissions": [], "limited": true,
		"triggers": [{"event": "push", "line": 1, "wider": false}], "secrets": [], "environment": "", "needs": [],
		"conditional": false, "runners": [], "images": [], "actions": [], "traits": [],
	},
	more,
)

# A change to a file, with some of its CI facts replaced.
file(status, more) := {"changes": [{
	"path": "ci.yml", "commit": "c1", "status": status,
	"ci": object.union(
		{
			"system": "github", "kind": "workflow", "edit": "other", "unreadable": "", "was_unreadable": "",
			"switches": "", "jobs": [], "traits": [], "run_by": [],
		},
		more,
	),
}]}

edited(before, after, differs) := file("modified", {"jobs": [{"id": "unit", "line": 5, "before": form(before), "after": form(after), "differs": differs}]})

added(after) := file("added", {"jobs": [{"id": "unit", "line": 5, "after": form(after), "differs": []}]})

removed(before) := file("deleted", {"jobs": [{"id": "unit", "line": 0, "before": form(before), "differs": []}]})

trait(kind, matched) := {"kind": kind, "detail": "x", "line": 7, "matched": matched}

use(owner, ref, pin) := {"name": concat("/", [owner, "tool"]), "owner": owner, "ref": ref, "pin": pin, "known": false, "line": 7}

test_a_job_is_privileged_by_either_form if {
	ci.privileged({"before": form({"privileges": ["secret"]}), "after": form({})})
	ci.privileged({"after": form({"privileges": ["feeds"]})})
	not ci.privileged({"before": form({}), "after": form({})})
}

test_a_job_of_unknown_privileges_is_privileged if ci.privileged({"after": {"id": "unit"}})

test_a_trait_that_is_not_known_to_be_old_is_new if count(ci.unmatched([{"kind": "signs"}], {"signs"})) == 1

test_jobs_with_the_same_text_share_a_finding if {
	ci.report("r", "hold", {"path": "p"}, {["is odd", 9, "b"], ["is odd", 3, "a"], ["is odd", 12, "c"]}) == {{
		"when": "push", "rule": "r", "verdict": "hold", "path": "p", "job": "a", "line": 3,
		"message": `job "a" is odd; the same goes for 2 more jobs`,
	}}
}

test_a_long_list_is_cut_short if ci.listed({"a", "b", "c", "d", "e", "f"}) == "a, b, c, d and 2 more"
