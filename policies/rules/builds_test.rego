package escrow.rules.builds_test

import data.escrow.lib
import data.escrow.rules.builds

judged(changes) := lib.summary(findings) if findings := builds.findings with input as {"changes": changes}

file(status, manifest) := judged([{"path": "f", "status": status, "manifest": manifest}])

found(entry) := file("modified", {"role": "build-script", "entries": [entry]})

test_new_build_code if {
	file("added", {"role": "install-code"}) == {"build-code hold"}
	file("modified", {"role": "install-code"}) == set()
	file("deleted", {"role": "install-code"}) == set()
	found({"kind": "process", "name": "os.system", "status": "added"}) == {"build-code hold"}
}

test_backends if {
	found({"kind": "build", "name": "build-backend", "status": "modified", "new": "own_backend"}) == {"build-code hold"}
	found({"kind": "build", "name": "build requirement helper", "status": "added"}) == {"build-code hold"}
	found({"kind": "build", "name": "build-backend", "status": "modified", "new": "hatchling.build"}) == set()
}

test_downloads if {
	found({"kind": "download", "name": "curl", "status": "added"}) == {"build-download hold"}
	found({"kind": "decode", "status": "added"}) == {"build-download hold"}
	found({"kind": "download", "name": "curl", "status": "deleted"}) == set()
}

test_probes if {
	found({"kind": "probe", "name": "try_compile", "status": "added"}) == {"build-probe hold"}
	found({"kind": "probe", "name": "try_compile", "status": "deleted"}) == set()
}

vendored(path, commit) := {"path": path, "commit": commit, "status": "modified", "manifest": {"role": "vendored"}}

test_vendored_code if {
	judged([vendored("vendor/m/a.go", "c1")]) == {"vendored-edit hold"}
	judged([vendored("vendor/m/a.go", "c1"), vendored("vendor/modules.txt", "c1")]) == set()
	judged([vendored("vendor/m/a.go", "c2"), vendored("vendor/modules.txt", "c1")]) == {"vendored-edit hold"}
}

test_unreadable_files if {
	file("modified", {"role": "package", "unreadable": "it is not valid JSON"}) == {"unreadable-manifest hold"}
	file("modified", {"role": "package", "unreadable": ""}) == set()
}

test_a_missing_fact_does_not_allow if {
	judged([{"path": "setup.py", "manifest": {"role": "install-code"}}]) == {"build-code hold"}
	found({"kind": "download"}) == {"build-download hold"}
}
