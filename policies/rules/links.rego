package escrow.rules.links

import data.escrow.lib

links := [change | some change in input.changes; change.new_mode == "120000"]

# METADATA
# title: symlink
# description: A link can lead a tool out of the tree, or stand in for a guarded file. One into .git is denied.
# custom:
#   verdict: hold
findings contains lib.finding("symlink", problem[0], change, sprintf(problem[1], [target])) if {
	some change in links
	target := object.get(change, "link", "")
	problem := problem_of(change, split(replace(target, `\`, "/"), "/"))
}

problem_of(change, steps) := ["deny", "links to %q, inside git's own folder"] if {
	".git" in {lower(step) | some step in steps}
} else := ["hold", "links to %q, which can be outside the repository"] if {
	not stays_inside(change.path, steps)
} else := ["hold", "links to %q, in place of a file that tools run or obey"] if {
	is_guarded(change)
}

# A ".." after a name may follow another link, so only those at the start can be counted.
stays_inside(path, steps) if {
	steps[0] != ""
	not contains(steps[0], ":")
	moves := [step | some step in steps; not step in {"", "."}]
	ups := count([step | some step in moves; step == ".."])
	not ".." in array.slice(moves, ups, count(moves))
	ups <= strings.count(path, "/")
}

is_guarded(change) if change.manifest.role != ""

is_guarded(change) if change.ci
