package escrow.rules.hidden

import data.escrow.lib
import data.escrow.lib.paths

# METADATA
# title: hidden-text
# description: A reviewer does not see what a compiler or an agent reads. Direction overrides in code, and invisible text for an agent, are denied.
# custom:
#   verdict: hold
findings contains lib.advise(lib.finding("hidden-text", judged, place, message), next) if {
	some change in input.changes
	some hidden in change.hidden
	judged := verdict(change, hidden.kind)
	judged != "pass"
	place := lib.at(change, object.filter(hidden, {"line"}))
	message := concat(" ", ["adds", object.get(descriptions, hidden.kind, "hidden text")])
	next := {"deny": "remove them from every commit; code that needs such a character can write it as an escape", "hold": ""}[judged]
}

descriptions := {
	"bidi": "characters that reorder the text around them",
	"tag": "invisible tag characters",
	"zero-width": "zero-width characters",
	"variation-run": "a run of invisible variation selectors",
	"off-screen": "text that spaces push off the screen",
}

verdict(change, kind) := "deny" if {
	change.manifest.role == "agent-instructions"
	kind != "off-screen"
} else := "deny" if {
	kind == "bidi"
	paths.is_code(change.folded)
	not paths.is_fixture(change.path)
	not is_translation(change.folded)
} else := "pass" if {
	# Pasted text and wide tables bring these, and they can hide no message.
	kind in {"zero-width", "off-screen"}
	is_harmless_text(change)
} else := "hold"

is_harmless_text(change) if {
	paths.is_prose(change.folded)
	not change.manifest
}

is_harmless_text(change) if {
	not paths.is_code(change.folded)
	not change.manifest
	not change.ci
	is_data_folder(change)
}

is_data_folder(change) if paths.is_fixture(change.path)

is_data_folder(change) if is_translation(change.folded)

is_translation(folded) if escrow.match_path("{locale,locales,lang,langs,i18n,l10n,translations}/", folded)
