package escrow.rules.binaries

import data.escrow.lib
import data.escrow.lib.paths

# METADATA
# title: opaque-binary
# description: Nobody can review a program, an archive, a binary test fixture, or source that a forge shows as binary. Pictures, fonts and sound pass.
# custom:
#   verdict: hold
findings contains lib.hold("opaque-binary", change, concat(" ", ["is", what, "that no diff shows"])) if {
	some change in input.changes
	change.binary
	not change.status == "deleted"
	not is_moved(change)
	what := nature(change, object.get(change, ["manifest", "format"], "unread"))
}

nature(change, format) := "a program" if {
	format == "program"
} else := "an archive" if {
	format == "archive"
} else := "source code" if {
	paths.is_code(change.folded)
	format != "text"
} else := "a binary fixture" if {
	format == "unknown"
	paths.is_fixture(change.path)
} else := "binary content" if {
	not format in {"media", "text", "unknown"}
}

# One commit takes the same content, under the same name, to another folder.
is_moved(change) if [object.get(change, "commit", ""), change.new_blob, likeness(change.path)] in removed

removed contains [commit, change.old_blob, likeness(change.path)] if {
	some change in input.changes
	change.status == "deleted"
	some commit in ({object.get(change, "commit", "")} | {"" | change.net})
}

likeness(path) := [regex.replace(path, `^.*/`, ""), [true | paths.is_fixture(path)]]
