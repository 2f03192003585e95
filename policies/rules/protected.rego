package escrow.rules.protected

import data.escrow.lib
import data.escrow.lib.settings

# METADATA
# title: protected-path
# description: The path is listed in protected_paths.
# custom:
#   verdict: hold
findings contains lib.hold("protected-path", change, "changes a protected path") if {
	some list in settings.lists("protected_paths")
	count(list) > 0

	# Another letter case is the same file on macOS and Windows.
	folded := [lower(glob) | some glob in list]
	some change in input.changes

	# A symlink or a submodule can stand in a folder's place.
	below := object.get({"120000": "/x", "160000": "/x"}, object.get(change, "new_mode", ""), "")
	true in {escrow.match_path(list, concat("", [change.path, below])), escrow.match_path(folded, concat("", [change.folded, below]))}
}
