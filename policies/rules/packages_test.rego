package escrow.rules.packages_test

import data.escrow.lib
import data.escrow.rules.packages

found(role, entry) := lib.summary(findings) if {
	findings := packages.findings with input as {"changes": [{"path": "f", "manifest": {"role": role, "entries": [entry]}}]}
}

entry(kind, name, status) := {"kind": kind, "name": name, "status": status, "new": ""}

test_scripts_that_run_by_themselves if {
	found("package", entry("install-script", "postinstall", "modified")) == {"install-script hold"}
	found("package", entry("release-script", "prepack", "added")) == {"install-script hold"}
	found("package", entry("script-twin", "pretest", "added")) == {"install-script hold"}
	found("install-hook", entry("content", "", "modified")) == {"install-script hold"}
}

test_other_scripts_pass if {
	found("package", entry("script", "test", "modified")) == set()
	found("package", entry("script-twin", "pretest", "modified")) == set()
	found("package", entry("install-script", "postinstall", "deleted")) == set()
}

in_task(entry) := lib.summary(findings) if {
	mirrors := ["https://npm.test", "https://gitlab.com", "https://gitlab.com/api/v4/projects/7/packages/npm", "cargo:acme"]
	changes := [{"path": "f", "manifest": {"role": "package", "entries": [object.union({"status": "added"}, entry)]}}]
	findings := packages.findings with input as {"task": {"mirrors": mirrors}, "changes": changes}
}

test_the_users_own_registry_is_no_other_source if {
	every name, address in {
		"crate": "acme",
		"kit": "https://npm.test/kit/-/kit-1.0.0.tgz",
		"@acme/kit": "https://gitlab.com/api/v4/projects/7/packages/npm/@acme%2Fkit/-/kit-1.0.0.tgz",
		"my-wheel": "https://npm.test/packages/ab/my_wheel-1.0-py3-none-any.whl#sha256=00",
	} {
		in_task({"kind": "source", "name": name, "new": address}) == set()
		found("package", {"kind": "source", "name": name, "new": address, "status": "added"}) == {"dependency-source hold"}
	}
	in_task({"kind": "host", "name": "https://gitlab.com/api/v4/projects/7"}) == set()
}

test_another_package_or_owner_there_is if {
	every address in [
		"other", "https://npm.test.example/kit/-/kit-1.0.0.tgz", "https://npm.test/evil/-/evil-1.0.0.tgz?/kit/",
		"https://npm.test/@evil/kit/-/kit-1.0.0.tgz", "https://npm.test/kit/../evil/-/evil-1.0.0.tgz", "https://npm.test/kit-evil-1.0.0.tgz",
		"https://gitlab.com/api/v4/projects/77/packages/npm/kit/-/kit-1.0.0.tgz", "https://gitlab.com/evil/kit/archive.tgz",
	] {
		in_task({"kind": "source", "name": "kit", "new": address}) == {"dependency-source hold"}
	}
	in_task({"kind": "host", "name": "https://gitlab.com/api/v4/projects/77"}) == {"package-host hold"}
}

test_sources if {
	found("package", entry("source", "ms", "added")) == {"dependency-source hold"}
	found("dependency-patch", entry("content", "", "added")) == {"dependency-source hold"}
	found("package", entry("source", "ms", "deleted")) == set()
}

test_a_new_dependency_is_optional if {
	found("package", entry("dependency", "ms", "added")) == {"new-dependency off"}
	found("package", entry("dependency", "ms", "deleted")) == set()
}

test_hosts if {
	found("lockfile", entry("host", "https://registry.npmjs.org", "added")) == set()
	every host in ["https://registry.npmjs.org.example.com", "http://registry.npmjs.org"] {
		found("lockfile", entry("host", host, "added")) == {"package-host hold"}
	}
}

test_checksums if {
	found("lockfile", entry("checksum", "ms@2.1.2", "modified")) == {"lockfile-checksum hold"}
	found("lockfile", entry("checksum", "ms@2.1.2", "deleted")) == set()
}

test_settings if {
	found("registry-config", entry("setting", "registry", "added")) == {"registry-config hold"}
	found("registry-config", entry("setting", "@scope:registry", "deleted")) == {"registry-config hold"}
	found("registry-config", entry("setting", "ignore-scripts", "deleted")) == {"registry-config hold"}
	found("registry-config", entry("setting", "save-exact", "added")) == set()
	found("registry-config", {"kind": "setting", "name": "ignore-scripts", "status": "added", "new": "true"}) == set()
}

test_a_missing_fact_does_not_allow if {
	found("package", {"kind": "install-script", "name": "install"}) == {"install-script hold"}
	found("package", {"kind": "source", "name": "ms"}) == {"dependency-source hold"}
	found("registry-config", {"kind": "setting"}) == {"registry-config hold"}
}
