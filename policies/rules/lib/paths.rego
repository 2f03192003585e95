# What a path says about its file.
package escrow.lib.paths

is_fixture(path) if escrow.match_path(data.lists.fixture_paths, lower(path))

# Text that people read and no machine runs.
is_prose(folded) if {
	regex.match(`\.(md|markdown|rst|adoc|asciidoc|txt|org|tex|po|pot|xlf|xliff|ftl|strings|arb|srt|csv|tsv|svg|[1-9])$|(^|/)(readme|license|copying|authors|contributors|changelog|changes|news|\.mailmap)$`, folded)
	not regex.match(`(cmakelists|requirements[^/]*|constraints[^/]*)\.txt$`, folded)
}

is_code(folded) if {
	regex.match(`\.([cm]?[jt]sx?|py[ix]?|rb|go|rs|[ch](pp|xx|\+\+)?|cc|hh|mm?|cs|fs|java|kts?|scala|groovy|gradle|swift|dart|php|p[lm]|lua|r|jl|zig|nim|sol|exs?|erl|hs|ml|clj|el|vim|(ba|z|fi)?sh|ps1|bat|cmd|sql|tf|nix|cmake|mk|m4|vue|svelte|rego)$|(^|/)(makefile|dockerfile|rakefile|gemfile|jenkinsfile|cmakelists\.txt)$`, folded)
}

# Whether a path is in the folder of an agent, an editor or a hook manager, at the top of the tree.
in_tool_folder(folded) if split(folded, "/")[0] in tool_folders

tool_folders contains split(row[0], "/")[0] if {
	some row in data.tables.guarded_paths
	regex.match(`^\.[^/]+/`, row[0])
	regex.match(`^(agent-|editor-|git-hook$)`, row[1])
}
