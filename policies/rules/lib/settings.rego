# Reads the lists of globs in the settings. The operator's list and the
# repository's stay apart, so that a "!" in one takes nothing from the other.
package escrow.lib.settings

# The lists of a setting that makes rules stricter.
lists(name) := [list |
	some owner in ["operator", "repository"]
	list := data.settings[owner][name]
]

# The lists of a setting that loosens a rule. A lock leaves out the repository's.
loosening(name, rule) := [data.settings.operator[name]] if {
	escrow.match_name(data.settings.operator.locked, rule)
} else := lists(name)
