# The differences in files that tools run or obey, gathered in one pass.
package escrow.lib.manifest

changes := [change | some change in input.changes; change.manifest]

# Each entry with its file's role, and with the path and commit that make it a place.
entries := [object.union(entry, about) |
	some change in changes
	about := object.union(object.filter(change, {"path", "folded", "commit"}), {
		"role": object.get(change.manifest, "role", ""),
		"new_file": object.get(change, "status", "added") == "added",
	})
	some entry in change.manifest.entries
]

# The entries that are in the new content.
introduced := [entry | some entry in entries; not entry.status == "deleted"]

verb(entry) := "changes" if {
	entry.status == "modified"
} else := "removes" if {
	entry.status == "deleted"
} else := "adds"

# Such as "changes the setting registry (https://example.com)".
does(entry, what) := concat("", array.concat(
	[verb(entry), " ", what],
	array.concat(
		[sprintf(" %q", [entry.name]) | entry.name != ""],
		[sprintf(" (%s)", [entry.new]) | entry.new != ""],
	),
))

# For a file that is compared whole, or setting by setting.
alters(entry, file) := does(entry, "the setting") if {
	entry.kind == "setting"
} else := concat(" ", [verb(entry), file])
