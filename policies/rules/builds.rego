package escrow.rules.builds

import data.escrow.lib
import data.escrow.lib.manifest
import data.escrow.lib.publishers

# METADATA
# title: build-code
# description: A new setup.py, build.rs, binding.gyp or build backend runs wherever the package is built from source.
# custom:
#   verdict: hold
findings contains lib.hold("build-code", change, "adds code that runs when the package is built") if {
	some change in manifest.changes
	change.manifest.role == "install-code"
	not object.get(change, "status", "") in {"modified", "deleted"}
}

findings contains lib.hold("build-code", entry, sprintf("starts another program or runs other code when the package is built (%s)", [entry.name])) if {
	some entry in manifest.introduced
	entry.kind == "process"
	not entry.new_file
}

findings contains lib.hold("build-code", entry, manifest.does(entry, "the build step")) if {
	some entry in manifest.introduced
	entry.kind == "build"
	not is_usual(entry)
}

# These run no code of the project's, and every Python project has one.
is_usual(entry) if {
	entry.name == "build-backend"
	entry.new in publishers.of["build-backend"]
}

is_usual(entry) if regex.match(`^build requirement (setuptools([-_]scm)?|wheel|hatchling|hatch-vcs|flit[-_]core|poetry-core|pdm-backend|uv[-_]build)$`, entry.name)

# METADATA
# title: build-download
# description: A build that downloads or decodes code can ship what no reviewer saw.
# custom:
#   verdict: hold
findings contains lib.hold("build-download", entry, manifest.does(entry, "a download with")) if {
	some entry in manifest.introduced
	entry.kind == "download"
}

findings contains lib.hold("build-download", entry, "decodes text and runs it") if {
	some entry in manifest.introduced
	entry.kind == "decode"
}

# METADATA
# title: build-probe
# description: One stray character in a feature test silently turns a protection off.
# custom:
#   verdict: hold
findings contains lib.at_merge(lib.hold("build-probe", entry, sprintf("changes how the build tests for features (%s)", [entry.name]))) if {
	some entry in manifest.introduced
	entry.kind == "probe"
}

# METADATA
# title: vendored-edit
# description: Go builds vendor/ without checking it, so an edit with no change of version hides in other people's code.
# custom:
#   verdict: hold
findings contains lib.at_merge(lib.hold("vendored-edit", change, "edits a vendored module, and vendor/modules.txt stays the same")) if {
	some change in vendored
	not change.status == "deleted"
	not revendored[object.get(change, "commit", "")]
}

vendored := [change | some change in manifest.changes; change.manifest.role == "vendored"]

revendored contains commit if {
	some change in vendored
	endswith(change.path, "vendor/modules.txt")
	some commit in {"", object.get(change, "commit", "")}
}

# METADATA
# title: unreadable-manifest
# description: What escrow cannot read, a more forgiving tool may still obey.
# custom:
#   verdict: hold
findings contains lib.hold("unreadable-manifest", change, concat(" ", ["cannot be read:", change.manifest.unreadable])) if {
	some change in manifest.changes
	change.manifest.unreadable != ""
}
