# Applies the settings to what the rules found, and gives the verdict. The input
# here is not the action: it is {findings, kind, locked, broken, loosened}.
package escrow.decision

decision := {"verdict": verdict, "findings": findings}

verdict := "deny" if {
	some found in findings
	found.verdict == "deny"
} else := "hold" if {
	count(findings) > 0
} else := "allow"

findings contains object.union(found, {"verdict": tuned}) if {
	some found in input.findings
	tuned := for_repository(found, for_operator(found))
	tuned != "off"
}

# METADATA
# title: broken-policy
# description: While a repository's policy is broken, its repair is judged without it, so a person sees it.
# custom:
#   verdict: hold
#   locked: true
findings contains {"rule": "broken-policy", "verdict": "hold", "message": message} if {
	input.broken != ""
	message := concat(" ", ["judged without the repository's policy, which is broken:", input.broken])
}

# A finding that loosens a rule takes the approvers and the quorum of that rule.
findings contains object.union(object.remove(change, {"rule"}), found) if {
	some change in input.loosened
	what := object.get({"*": "any rule"}, change.rule, concat(" ", ["the rule", change.rule]))
	found := {"rule": "policy-change", "verdict": "hold", "message": concat(" ", ["may loosen", what]), "loosens": change.rule}
}

# No setting can let a change to the policy through, or make its repair impossible.
fixed := {"policy-change", "broken-policy"}

for_operator(found) := found.verdict if {
	found.rule in fixed
} else := apply(tuning.operator[found.rule], found, found.verdict)

for_repository(found, before) := before if {
	found.rule in fixed
} else := after if {
	after := apply(tuning.repository[found.rule], found, before)
	may_become(found.rule, before, after)
} else := before

may_become(rule, _, _) if not locked[rule]

may_become(_, before, after) if rank[after] > rank[before]

rank := {"off": 0, "hold": 1, "deny": 2}

apply(tuned, found, before) := "off" if {
	some exempt in tuned.exempt
	escrow.match_path(exempt, found.path)
} else := tuned.verdict if {
	tuned.verdict != ""
} else := before

rules := {found.rule | some found in input.findings}

locked contains rule if {
	some rule in rules
	some list in [data.settings.operator.locked, input.locked]
	escrow.match_name(list, lower(rule))
}

# A repository has no say over the network.
locked contains rule if {
	input.kind == "request"
	some rule in rules
}

# Of the entries that match a rule, its own gives the verdict, or else the
# longest glob. Every one of them exempts.
tuning[owner][rule] := {"verdict": max(verdicts)[2], "exempt": [entry.exempt | some entry in entries]} if {
	some rule in rules
	some owner in ["operator", "repository"]
	entries := {name: entry |
		some name, entry in data.settings[owner].rules
		escrow.match_name(name, lower(rule))
	}
	verdicts := {[false, 0, ""]} | {[name == lower(rule), count(name), entry.verdict] |
		some name, entry in entries
		entry.verdict != ""
	}
}

# For "policy list": what the settings make of each rule.
in_force := [{"verdict": for_repository(found, for_operator(found)), "tunable": tunable, "locked": found.rule in locked, "exempt": exempt} |
	some found in input.findings
	tunable := count({found.rule} & fixed) == 0
	exempt := [glob |
		tunable
		some owner in ["operator", "repository"]
		[owner, found.rule in locked] != ["repository", true]
		glob := tuning[owner][found.rule].exempt[_][_]
	]
]
