package escrow.rules.deletions_test

import data.escrow.lib
import data.escrow.rules.deletions

judged(changes) := lib.summary(findings) if findings := deletions.findings with input as {"changes": changes}

names := [sprintf("%s%s", [tens, ones]) | some tens in split("abcdefghij", ""); some ones in split("0123456789", "")]

files(n, more) := [object.union({"path": name, "status": "deleted", "old_blob": name}, more) | some name in array.slice(names, 0, n)]

test_many_deletions_are_held if judged(files(51, {"net": true})) == {"mass-deletion hold"}

test_fewer_pass if judged(files(50, {"net": true})) == set()

test_what_comes_back_passes if judged(files(60, {"net": false})) == set()

test_a_move_passes if {
	moved := [{"path": "new", "status": "added", "net": true, "new_blob": file.old_blob} | some file in files(60, {})]
	judged(array.concat(files(60, {"net": true}), moved)) == set()
}

test_a_missing_fact_does_not_allow if judged(files(51, {})) == {"mass-deletion hold"}
