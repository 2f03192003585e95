package escrow.rules.refs

import data.escrow.lib
import data.escrow.lib.settings

# People at a forge get the content rules alone.
update := input.update if lib.agent

branch := substring(update.ref, 11, -1) if startswith(update.ref, "refs/heads/")

tag := substring(update.ref, 10, -1) if startswith(update.ref, "refs/tags/")

name := trim_prefix(trim_prefix(update.ref, "refs/heads/"), "refs/tags/")

verbs := {"create": "creates", "fast-forward": "moves", "delete": "deletes"}

does(what) := sprintf("%s %s %q", [object.get(verbs, object.get(update, "kind", ""), "rewrites"), what, name])

is_default if update.ref == update.default_ref

# Without a known default branch, the usual names stand in.
is_default if {
	not startswith(object.get(update, "default_ref", ""), "refs/")
	branch in {"main", "master"}
}

is_protected if {
	some list in settings.lists("protected_branches")
	escrow.match_name(list, branch)
}

keeps_history if update.kind in {"create", "fast-forward"}

# METADATA
# title: default-branch
# description: What is on the default branch gets built, released and trusted. A fork may catch up with its parent's.
# custom:
#   verdict: hold
findings contains lib.hold("default-branch", {}, does("the default branch")) if {
	is_default
	not update.sync == true
}

# METADATA
# title: protected-branch
# description: The branch is listed in protected_branches.
# custom:
#   verdict: hold
findings contains lib.hold("protected-branch", {}, does("the protected branch")) if is_protected

# METADATA
# title: history-loss
# description: A rewrite or deletion drops work, unless the agent alone put it there.
# custom:
#   verdict: hold
findings contains lib.hold("history-loss", {}, concat("", [does("the branch"), ", which is not this agent's alone"])) if {
	branch
	not keeps_history
	not update.own == true
}

# METADATA
# title: new-tag
# description: A new tag can start a release.
# custom:
#   verdict: hold
findings contains lib.hold("new-tag", {}, does("the tag")) if {
	tag
	update.kind == "create"
}

# METADATA
# title: tag-moved
# description: Whoever uses a tag trusts it to stay. Deleting a tag, or moving one of floating_tags, is held.
# custom:
#   verdict: deny
findings contains lib.advise(lib.deny("tag-moved", {}, sprintf("moves the tag %q", [tag])), next) if {
	not update.kind == "create"
	not update.kind == "delete"
	not floats
	next := "make a new tag; one that is meant to move belongs in floating_tags"
}

findings contains lib.hold("tag-moved", {}, sprintf("moves the floating tag %q", [tag])) if {
	not update.kind == "create"
	not update.kind == "delete"
	floats
}

findings contains lib.hold("tag-moved", {}, sprintf("deletes the tag %q", [tag])) if update.kind == "delete"

floats if {
	some list in settings.loosening("floating_tags", "tag-moved")
	escrow.match_name(list, tag)
}

# METADATA
# title: ref-namespace
# description: A ref outside branches and tags can replace objects, forge attestations or pose as a forge's own.
# custom:
#   verdict: deny
#   locked: true
findings contains lib.advise(lib.deny("ref-namespace", {}, message), "push to a branch or a tag") if {
	not branch
	not tag
	message := sprintf("%q is neither a branch nor a tag", [object.get(update, "ref", "")])
}

# METADATA
# title: ref-lookalike
# description: Git or a reader takes the name for another ref or a commit. Held where it only resembles a guarded branch, or has a tag's name.
# custom:
#   verdict: deny
findings contains lib.advise(lib.deny("ref-lookalike", {}, message), "choose another name") if {
	update.kind == "create"
	name != update.ref # in another namespace, no other name would help
	some pattern, what in {
		`(?i)^(refs/|(FETCH_|ORIG_|MERGE_)?HEAD$)`: "another ref",
		`(?i)^([0-9a-f]{40}|[0-9a-f]{64})$`: "a commit",
		`^-`: "an option",
		`[\p{Cc}\x{200B}\x{202A}-\x{202E}\x{2060}-\x{2069}\x{FEFF}\x{E0000}-\x{E007F}]`: "a name without its invisible characters",
	}
	regex.match(pattern, name)
	message := sprintf("the name %q reads as %s", [name, what])
}

findings contains lib.hold("ref-lookalike", {}, sprintf("the name %q can be taken for another ref", [name])) if {
	update.kind == "create"
	resembles
}

resembles if regex.match(`(?i)^(heads|tags|remotes|origin|upstream)/`, name)

resembles if update.twin

# A Latin word with a Cyrillic or Greek letter in it.
resembles if regex.match(`[A-Za-z][\p{Cyrillic}\p{Greek}]|[\p{Cyrillic}\p{Greek}][A-Za-z]`, name)

resembles if {
	not is_default
	lower(name) == lower(trim_prefix(update.default_ref, "refs/heads/"))
}

resembles if {
	not is_protected
	some list in settings.lists("protected_branches")
	escrow.match_name([lower(pattern) | some pattern in list], lower(branch))
}

# METADATA
# title: ref-object
# description: A ref that leads to a tree or a blob publishes content that no commit shows.
# custom:
#   verdict: hold
findings contains lib.hold("ref-object", {}, sprintf("%q leads to a %s, not a commit", [name, update.peeled])) if {
	update.peeled in {"tree", "blob"}
}

# METADATA
# title: push-option
# description: A push option can make the forge skip CI, set its variables or merge.
# custom:
#   verdict: hold
findings contains lib.hold("push-option", {}, sprintf("sends the push option %q", [key])) if {
	some option in update.options
	key := split(option, "=")[0]
	not regex.match(`^(merge_request\.(create|target|title|description|draft|label|unlabel|assign|unassign|milestone|remove_source_branch)|topic|title|description)$`, key)
}

# METADATA
# title: bot-author
# description: Reviewers wave through a maintenance bot's commits, so an unsigned one in its name is suspect.
# custom:
#   verdict: hold
findings contains lib.hold("bot-author", {"commit": commit.id}, sprintf("claims to be by %s, and is not signed", [bot])) if {
	update
	some commit in input.commits
	not commit.signed == true
	some bot in regex.find_n(`^(dependabot|renovate|github-actions|pre-commit-ci|snyk-bot|(ci|build|release|pipeline)[- ]bot)\b`, lower(commit.author), 1)
	not input.actor.name == bot
}
