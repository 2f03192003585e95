package escrow.rules.reads

import data.escrow.lib
import data.escrow.lib.http

request := input.request

limits := {row[0]: to_number(row[1]) | some row in data.tables.read_limits}

# METADATA
# title: read-limit
# description: A URL, a header or a query can carry the checkout out. A read waits if it tells a stranger too much, alone or with the task's other reads. Its approval trusts that host for the checkout.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("read-limit", {}, concat("", [http.name, " ", excess, trusts(told_host)])) if {
	http.read
	not within_limits
}

within_limits if {
	request.told.bytes <= limits.request
	request.told.task <= limits.task
}

excess := sprintf("could carry your files out, since more than %d bytes of it are new to its receiver", [limits.request]) if {
	request.told.bytes > limits.request
} else := sprintf("could take what the task has told strangers past %d bytes", [limits.task])

told_host := object.get(request, ["told", "host"], request.host)

trusts(host) := sprintf("; approving it trusts %s with this checkout's reads", [host])

# METADATA
# title: read-secret
# description: A read waits if its URL or a header holds something in the format of a secret, unless the host gave that out itself, or it logs in to a host that is no stranger. Its approval trusts that host for the checkout, with secrets of that format.
# custom:
#   verdict: hold
#   locked: true
findings contains lib.hold("read-secret", {}, message) if {
	http.read
	some format in request.head_secrets
	message := sprintf("the URL or a header holds a secret (%s)%s and such secrets", [format, trusts(request.host)])
}
