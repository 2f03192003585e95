# needs: settings.operator.protected_paths, settings.repository.protected_paths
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
	true in {escrow.match_path(list, change.path), escrow.match_path(folded, change.folded)}
}
