# When a finding about CI starts to matter.
package escrow.lib.reach

# The earliest "when" among some jobs, or files that jobs run.
when(rule, subjects) := "push" if {
	rule == "ci-encoded-script" # concealment
} else := "merge" if {
	rule == "ci-check-weakened" # it lets something through only at a merge
} else := "merge" if {
	count(subjects) > 0
	every subject in subjects {
		every branch in subject.reach[extent(rule)] {
			is_guarded(branch)
		}
	}
} else := "push"

# These rules hold a change only for the privilege that it meets.
extent(rule) := "privileged" if {
	rule in {"privileged-job", "privileged-file", "privileged-trigger", "action-pin", "release-safeguard", "release-input"}
} else := "runs"

protected := [data.settings[owner].protected_branches | some owner in ["operator", "repository"]]

is_guarded(branch) if concat("", ["refs/heads/", branch]) == input.update.default_ref

# Without a known default branch, the usual names stand in.
is_guarded(branch) if {
	not startswith(object.get(input, ["update", "default_ref"], ""), "refs/")
	branch in {"main", "master"}
}

is_guarded(branch) if {
	not endswith(branch, "*")
	some list in protected
	escrow.match_name(list, branch)
}

# A pattern is guarded if every name that starts as it does is.
is_guarded(branch) if {
	endswith(branch, "*")
	some list in protected
	not strings.any_prefix_match(list, "!")
	some glob in list
	regex.match(`^[\w./-]*\*+$`, glob)
	startswith(branch, trim_right(glob, "*"))
}
