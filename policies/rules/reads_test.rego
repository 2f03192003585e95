package escrow.rules.reads_test

import data.escrow.lib
import data.escrow.rules.reads

base := {
	"method": "GET", "host": "example.com", "path": "/a", "segments": ["a"], "override": false, "shape": "empty",
	"service": "", "tunnel": "", "head_secrets": [], "told": {"host": "example.com", "bytes": 256, "task": 2048},
}

found(request) := lib.summary(findings) if {
	findings := reads.findings with input as {"kind": "request", "request": request}
}

test_a_read_that_tells_too_much_is_held if {
	every told in [{"bytes": 257}, {"task": 2049}] {
		found(object.union(base, {"told": told})) == {"read-limit hold"}
	}
}

test_a_read_at_the_limits_passes if found(base) == set()

test_a_write_is_left_to_other_rules if {
	found(object.union(base, {"method": "PUT", "told": {"bytes": 999}, "head_secrets": ["jwt"]})) == set()
}

test_a_missing_count_does_not_allow if found(object.remove(base, ["told"])) == {"read-limit hold"}

test_a_secret_in_the_head_is_held if found(object.union(base, {"head_secrets": ["jwt"]})) == {"read-secret hold"}
