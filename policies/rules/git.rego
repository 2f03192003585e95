package escrow.rules.git

import data.escrow.lib
import data.escrow.lib.manifest
import data.escrow.lib.paths

# METADATA
# title: git-attributes
# description: Attributes can hide a diff from review, run a filter, or make an archive differ from the source.
# custom:
#   verdict: hold
findings contains lib.hold("git-attributes", entry, sprintf("gives %q the attribute %s", [entry.name, entry.new])) if {
	some entry in manifest.introduced
	entry.kind == "attribute"
	not is_plain(entry)
}

is_plain(entry) if {
	regex.match(`^[-!]?(text|eol|crlf|whitespace|lockable|delta|encoding|conflict-marker-size|linguist-(language|detectable|documentation|vendored))(=.*)?$`, entry.new)
}

is_plain(entry) if {
	regex.match(`^(diff|!diff|[-!]?merge|merge=(union|ours|text|binary|lfs)|[-!](filter|export-\w+|linguist-\w+)|linguist-\w+=false)$`, entry.new)
}

# Git's own drivers only choose a hunk's heading.
is_plain(entry) if {
	regex.match(`^diff=(ada|bash|bibtex|cpp|csharp|css|dts|elixir|fortran|golang|html|java|kotlin|markdown|matlab|objc|pascal|perl|php|python|ruby|rust|scheme|tex)$`, entry.new)
}

# Nobody reviews the diff of a picture.
is_plain(entry) if {
	entry.new in {"binary", "-diff", "filter=lfs", "diff=lfs"}
	regex.match(`\.[a-z0-9]+$`, lower(entry.name))
	not regex.match(`\.(json|ya?ml|toml|xml|lock|sum|mod|md|txt|html|cfg|ini)$|(^|/)\.[^.]+$`, lower(entry.name))
	not paths.is_code(lower(entry.name))
}

# METADATA
# title: git-settings
# description: .lfsconfig redirects uploads, and git runs the commands in the settings of a repository hidden in the tree.
# custom:
#   verdict: hold
findings contains lib.hold("git-settings", entry, manifest.alters(entry, "settings that git obeys")) if {
	some entry in manifest.introduced
	entry.role == "git-settings"
}

# METADATA
# title: submodule
# description: A submodule's URL decides whose code is checked out.
# custom:
#   verdict: hold
findings contains lib.hold("submodule", entry, sprintf("takes the submodule %q from %q", [entry.name, entry.new])) if {
	some entry in manifest.introduced
	entry.role == "git-modules"
	entry.kind == "source"
}

findings contains lib.hold("submodule", entry, manifest.does(entry, "the setting")) if {
	some entry in manifest.introduced
	entry.role == "git-modules"
	entry.kind == "setting"
	not regex.match(`\.(shallow|ignore)$`, entry.name)
}

findings contains lib.hold("submodule", change, "adds a submodule") if {
	some change in submodules
	not change.old_mode == "160000"
}

submodules := [change | some change in input.changes; change.new_mode == "160000"]

# METADATA
# title: submodule-bump
# description: A submodule moves to another commit, whose diff no review shows. It is off because it is routine.
# custom:
#   verdict: "off"
findings contains lib.off("submodule-bump", change, "moves the submodule to another commit") if {
	some change in submodules
	change.old_mode == "160000"
}

# METADATA
# title: code-owners
# description: CODEOWNERS says who must review, and a new copy can hide the one in force.
# custom:
#   verdict: hold
findings contains lib.at_merge(lib.hold("code-owners", entry, manifest.alters(entry, "the list of who must review"))) if {
	some entry in manifest.entries
	entry.role == "code-owners"
}
