package escrow.rules.lineage

import data.escrow.lib
import data.escrow.lib.http
import data.escrow.lib.mcp

# METADATA
# title: after-secret
# description: A summary of a secret matches no pattern. Once a task has read one, whatever could carry it out waits, unless its destination is trusted or a person allowed it.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.advise(lib.hold("after-secret", {}, message), next) if {
	"secret" in input.task.labels
	leaves
	not input.destination.trusted
	not allowed
	message := sprintf("%s, and this %s could carry it out", [cause, input.kind])
	next := "to allow this destination for the rest of the task, a person adds --allow-destination when they approve"
}

allowed if input.destination.name in input.task.allowed

leaves if input.kind == "push"

leaves if {
	input.kind == "request"
	not listed_read
}

listed_read if {
	http.read
	http.listed
	not input.request.told.relayed
	not mcp.passes_on
}

# The first one alone, so that the finding stays the same as the task reads on.
first := [event | some event in input.task.lineage; event.label == "secret"][0]

cause := sprintf("the task read %s, which had read a secret", [first.source]) if {
	first.kind == "inherit"
} else := sprintf("the task read a secret from %s", [first.source])

default cause := "the task read a secret from a file or a reply"

# METADATA
# title: labelled-work
# description: What a task wrote after it read a secret may hold it in disguise. Only a person takes the label off.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("labelled-work", {}, "tasks wrote this after reading a secret, and later tasks could then send it unasked") if {
	input.files.unlabels
}
