package escrow.rules.secrets

import data.escrow.lib
import data.escrow.lib.paths
import data.escrow.lib.settings

# METADATA
# title: secret
# description: A pushed key is a leaked key, even if a later commit removes it. Held under a fixture path, in an import, or if the format is a guess.
# custom:
#   verdict: deny
findings contains found(change, secret) if {
	some change in input.changes
	some secret in change.secrets
	not is_illustration(change, secret)
}

findings contains found({"commit": commit.id}, secret) if {
	some commit in input.commits
	some secret in commit.secrets
}

findings contains found({}, secret) if some secret in input.update.secrets

found(place, secret) := lib.advise(lib.finding("secret", verdict(place, secret), within, message), way_out(where)) if {
	where := object.get(secret, "where", "content")
	within := lib.at(place, {"line": line | where == "content"; line := secret.line})
	message := concat(" ", [object.get(holders, where, "adds"), kind_of(secret)])
}

holders := {
	"path": "its name holds",
	"message": "the commit message holds",
	"ref": "the name of the ref holds",
	"tag": "the tag's message holds",
	"option": "a push option holds",
}

kind_of(secret) := "a secret that the task read" if {
	secret.rule == "known-value"
} else := sprintf("what may be a secret (%s)", [secret.rule]) if {
	secret.weak
} else := sprintf("a secret (%s)", [object.get(secret, "rule", "unknown format")])

verdict(place, secret) := "deny" if {
	secret.rule == "known-value"
} else := "hold" if {
	secret.weak
} else := "hold" if {
	is_fixture(place.path)
} else := "hold" if {
	is_history(place, secret)
} else := "deny"

# An import excuses what is past, and not what the default branch would still hold.
is_history(place, secret) if {
	input.imported == true
	not object.get(secret, "where", "content") in {"ref", "option"}
	not is_current(place)
}

is_current(place) if {
	place.net
	input.update.ref == input.update.default_ref
}

# Tests and manuals are full of made-up values that a guess takes for secrets.
is_illustration(change, secret) if {
	secret.weak
	is_fixture(change.path)
}

is_illustration(change, secret) if {
	secret.weak
	paths.is_prose(change.folded)
}

# A checksum after a name such as "oauth2" looks like a key.
is_illustration(change, secret) if {
	secret.weak
	change.manifest.role in {"lockfile", "vendored"}
}

is_fixture(path) if paths.is_fixture(path)

is_fixture(path) if {
	some list in settings.loosening("fixture_paths", "secret")
	escrow.match_path(list, path)
}

way_out(where) := "remove it from the file; if the key is real, have it replaced" if {
	input.kind == "files"
} else := "push again without it" if {
	where in {"ref", "tag", "option"}
} else := "make sure that it has been replaced; one that the default branch still holds must first be removed in a new commit" if {
	input.imported == true
	input.update.ref == input.update.default_ref
} else := "make sure that it has been replaced" if {
	input.imported == true
} else := concat(" ", [
	"take it out of every commit, since a later deletion leaves it in history:",
	"\"git reset --soft\" to the last commit that was pushed, remove the secret, and commit again",
])

# METADATA
# title: unscanned
# description: A file past limits.scan_size was not searched for secrets.
# custom:
#   verdict: hold
findings contains lib.hold("unscanned", change, "is too large to be searched for secrets to its end") if {
	some change in input.changes
	change.unscanned
}
