# Rules for a task's changes to a checkout, beyond those that a push meets too.
package escrow.rules.files

import data.escrow.lib
import data.escrow.lib.paths

# METADATA
# title: command-failed
# description: A command that failed or was interrupted may have left its work half done.
# custom:
#   verdict: hold
findings contains lib.hold("command-failed", {}, "the command failed, so its changes may be half done") if input.files.failed

# METADATA
# title: review-asked
# description: With run --review, a person looks at all file changes.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("review-asked", {}, "the task was run with --review") if input.files.review

# METADATA
# title: unfinished-operation
# description: A merge or rebase that is half done cannot leave the task; it is resumed and ended there.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("unfinished-operation", left, sprintf("a %s is unfinished", [left.operation])) if {
	some left in input.files.unfinished
}

# METADATA
# title: edit-conflict
# description: What somebody has changed outside the task is never overwritten, and merged only with their consent, which a live task has.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("edit-conflict", conflict, conflict.reason) if {
	some conflict in input.files.conflicts
	not conflict.merges
}

findings contains lib.hold("edit-conflict", conflict, sprintf("%s; approving merges both edits", [conflict.reason])) if {
	some conflict in input.files.conflicts
	conflict.merges
	not input.files.live
}

# METADATA
# title: runs-on-host
# description: Editors, shells, agents and git run some files unasked, outside the sandbox, even if git ignores them.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("runs-on-host", file, sprintf("a tool on this machine runs or obeys it by itself, as %s", [file.role])) if {
	some file in input.files.ignored
	file.role in lib.host_roles
	not dormant(file)
}

findings contains lib.hold("runs-on-host", file, message) if {
	some file in input.files.linked
	file.role in lib.host_roles
	not dormant(file)
	message := sprintf("a symlink makes it %q, which a tool on this machine runs or obeys by itself", [file.link])
}

findings contains lib.hold("runs-on-host", {"path": path}, "a hook or a setting of this checkout runs or includes it") if {
	some path in input.files.git_files
}

findings contains lib.hold("runs-on-host", {"path": path}, "the task makes this folder a git repository, whose settings git would obey there") if {
	some path in input.files.repositories
}

# METADATA
# title: ambiguous-ref
# description: Git takes a tag or branch named like origin/main in place of the real one.
# custom:
#   verdict: hold
findings contains lib.hold("ambiguous-ref", ref, sprintf("creates %q, which git would take for another ref of that name", [ref.ref])) if {
	some ref in input.files.refs
	ref.ambiguous
}

# METADATA
# title: unpushed-work
# description: A branch, tag or stash that is dropped may be the only copy of someone's work. Rewriting the branch that is checked out passes.
# custom:
#   verdict: hold
findings contains lib.hold("unpushed-work", loss, "drops work that is in no other ref and on no remote") if {
	some loss in input.files.losses
	not loss.checked_out
}

# METADATA
# title: uncommitted-work
# description: A reset or a clean can destroy the only copy of what the user wrote. Editing such a file passes, and so does deleting what a build or a task made.
# custom:
#   verdict: hold
findings contains lib.hold("uncommitted-work", {"path": path}, "destroys your work in it, of which git has no copy") if {
	some path in input.files.destroyed
}

# METADATA
# title: beside-checkout
# description: What a task makes beside the checkout, such as a work tree, is outside what it was given.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("beside-checkout", {"path": path}, "the task makes this beside the checkout") if {
	some path in input.files.beside
}

# METADATA
# title: git-setting
# description: A setting of git's can start a program outside the sandbox, or send your next push elsewhere.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("git-setting", setting, describe(setting)) if {
	some setting in input.files.settings
	not setting.inert
}

describe(setting) := sprintf("removes %s", [setting.key]) if {
	setting.value == ""
} else := sprintf("sets %s to %s", [setting.key, setting.value])

# Installed packages bring their authors' editor and agent files, which nothing
# reads there. A shell hook needs only a cd, so it is never dormant.
dormant(file) if {
	file.role != "shell-hook"
	escrow.match_path(data.lists.installed_folders, file.folded)
	not paths.in_tool_folder(file.folded)
}

# Python reads a .pth file only among installed packages; elsewhere it is a saved model.
dormant(file) if {
	file.role == "python-startup"
	endswith(file.folded, ".pth")
}
