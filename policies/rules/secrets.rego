# needs: changes.secrets, commits.secrets, changes.unscanned
package escrow.rules.secrets

import data.escrow.lib
import data.escrow.lib.settings

# METADATA
# title: secret
# description: A pushed key is a leaked key, even if a later commit removes it. Held under a fixture path, or if the format is a guess.
# custom:
#   verdict: deny
findings contains lib.advise(lib.finding("secret", verdict(change, secret), place, message), way_out) if {
	some change in input.changes
	some secret in change.secrets
	place := lib.at(change, object.filter(secret, {"line"}))
	message := concat(" ", ["adds", kind_of(secret)])
}

findings contains lib.advise(lib.finding("secret", verdict({}, secret), {"commit": commit.id}, message), way_out) if {
	some commit in input.commits
	some secret in commit.secrets
	message := concat(" ", ["the commit message holds", kind_of(secret)])
}

kind_of(secret) := "a secret that the task read" if {
	secret.rule == "known-value"
} else := sprintf("a secret (%s)", [object.get(secret, "rule", "unknown format")])

verdict(change, secret) := "deny" if {
	secret.rule == "known-value"
} else := "hold" if {
	secret.rule in guesses
} else := "hold" if {
	some list in array.concat([fixtures], settings.loosening("fixture_paths", "secret"))
	escrow.match_path(list, change.path)
} else := "deny"

# These formats match much that is no secret.
guesses := {"generic-api-key", "jwt", "jwt-base64", "curl-auth-header", "curl-auth-user", "kubernetes-secret-yaml", "hashicorp-tf-password"}

fixtures := [
	"{test,tests,Tests,testing,testdata,test-data,test_data,spec,specs,e2e,__tests__,__mocks__}/",
	"{fixture,fixtures,__fixtures__,example,examples,sample,samples}/",
	"{*_test.*,*.test.*,*.spec.*,*_spec.*,test_*}",
]

way_out := "remove it from the file; if the key is real, have it replaced" if {
	input.kind == "files"
} else := concat(" ", [
	"take it out of every commit, since a later deletion leaves it in history:",
	"\"git reset --soft\" to the last commit that was pushed, remove the secret, and commit again",
])

# METADATA
# title: unscanned
# description: A file past limits.scan_size was not searched for secrets.
# custom:
#   verdict: hold
findings contains lib.hold("unscanned", change, "is too large to be searched for secrets") if {
	some change in input.changes
	change.unscanned
}
