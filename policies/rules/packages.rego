package escrow.rules.packages

import data.escrow.lib
import data.escrow.lib.manifest
import data.escrow.lib.publishers

# METADATA
# title: install-script
# description: It runs on every machine that installs the package, or as the package is published.
# custom:
#   verdict: hold
findings contains lib.hold("install-script", entry, manifest.does(entry, "the install script")) if {
	some entry in manifest.introduced
	entry.kind == "install-script"
}

# If a privileged job runs it from a branch, privileged-file says so.
findings contains lib.at_merge(lib.hold("install-script", entry, manifest.does(entry, "the publishing script"))) if {
	some entry in manifest.introduced
	entry.kind == "release-script"
}

findings contains lib.hold("install-script", entry, sprintf("adds %q, which runs by itself along with another script", [entry.name])) if {
	some entry in manifest.introduced
	entry.kind == "script-twin"
	not entry.status == "modified"
}

findings contains lib.hold("install-script", entry, manifest.alters(entry, "code that runs at every install")) if {
	some entry in manifest.introduced
	entry.role == "install-hook"
}

# METADATA
# title: dependency-source
# description: Code from git, a URL, an alias or a patch is not the published package that its name suggests. In a task, a package under its own name in the user's own registry is.
# custom:
#   verdict: hold
findings contains lib.hold("dependency-source", entry, message) if {
	some entry in manifest.introduced
	entry.kind == "source"
	not entry.role == "git-modules"
	not from_users_registry(entry)
	message := sprintf("takes %s from %q", [entry.name, object.get(entry, "new", "")])
}

findings contains lib.hold("dependency-source", entry, manifest.alters(entry, "a patch to a dependency")) if {
	some entry in manifest.introduced
	entry.role == "dependency-patch"
}

from_users_registry(entry) if concat(":", ["cargo", entry.new]) in input.task.mirrors

from_users_registry(entry) if {
	some root in input.task.mirrors
	not trim_prefix(root, "https://") in publishers.of["shared-host"]
	startswith(entry.new, concat("", [root, "/"]))
	address := regex.replace(trim_prefix(entry.new, root), `[?#].*`, "")
	path := strings.replace_n({"%2f": "/", "%40": "@", "%2b": "+"}, lower(address))
	not regex.match(`\.\.|[\\%]|\.git$`, path)
	is_path_of(lower(entry.name), path)
}

# A mirror serves anybody's packages, so the address has to name this one.
is_path_of(name, path) if {
	contains(path, concat("", ["/", name, "/"]))
	contains(path, "/@") == startswith(name, "@")
}

is_path_of(name, path) if {
	not regex.match(`/[@-]`, path)
	file := regex.replace(regex.replace(path, `.*/`, ""), `(-v?\d.*|\.tgz)$`, "")
	replace(file, "_", "-") == replace(regex.replace(name, `.*/`, ""), "_", "-")
}

# METADATA
# title: new-dependency
# description: A new direct dependency is new code from a stranger. It is off because it is common.
# custom:
#   verdict: "off"
findings contains lib.off("new-dependency", entry, sprintf("adds the dependency %q", [entry.name])) if {
	some entry in manifest.introduced
	entry.kind == "dependency"
}

# METADATA
# title: package-host
# description: A manifest or lockfile starts to fetch from a place that is no public registry, nor in a task the user's own mirror.
# custom:
#   verdict: hold
findings contains lib.hold("package-host", entry, sprintf("fetches packages from %s", [entry.name])) if {
	some entry in manifest.introduced
	entry.kind == "host"
	not entry.name in publishers.of["package-source"]
	not users_mirror(entry.name)
}

users_mirror(host) if {
	some root in input.task.mirrors
	startswith(concat("", [lower(root), "/"]), concat("", [host, "/"]))
}

# METADATA
# title: lockfile-checksum
# description: A published version never changes, so a new checksum for it means other content.
# custom:
#   verdict: hold
findings contains lib.hold("lockfile-checksum", entry, sprintf("changes the checksum of %s, and not its version", [entry.name])) if {
	some entry in manifest.introduced
	entry.kind == "checksum"
}

# METADATA
# title: registry-config
# description: These settings choose where packages come from, and which programs and scripts the package manager runs.
# custom:
#   verdict: hold
findings contains lib.hold("registry-config", entry, manifest.does(entry, "the setting")) if {
	some entry in manifest.entries
	entry.kind == "setting"
	entry.role in {"registry-config", "package"}
	not is_harmless(entry)
}

is_harmless(entry) if {
	regex.match(
		concat("|", [
			# How versions are chosen and saved, and how packages are laid out.
			`^(package-?lock|lockfile|lockfile-?version|save-?(exact|prefix)|engine-?strict|(auto-?install-?peers|legacy-?peer-?deps|strict-?peer-?dependencies))$`,
			`^(packages|shamefully-?hoist|(public-?)?hoist-?pattern|hoist\w*|node-?linker|nm\w+|dedupe[\w-]*|(link|prefer)-?workspace-?packages|resolution-?mode)$`,
			`^(peerdependencyrules\..*|alloweddeprecatedversions\..*|ignoredbuiltdependencies|neverbuiltdependencies|catalogmode|shell-?emulator)$`,
			# What is printed, and how long to wait.
			`^(fund|audit|loglevel|progress|color|update-?notifier|message|tag-version-prefix|enabletelemetry|enableglobalcache|compressionlevel|logfilters\..*|term\..*)$`,
			`^(networktimeout|retries|retrybackoffms|validatedistributionurl|(distribution|zipstore)(base|path)|distributiontype|wrapperversion)$`,
			# Which toolchain is used.
			`^(toolchain\.(channel|components|targets|profile)|build\.(jobs|incremental|target)|profile\.[\w-]+\.[\w-]+|virtualenvs\.(create|in-project)|required-version)$`,
		]),
		lower(entry.name),
	)
}

is_harmless(entry) if [lower(entry.name), entry.new] in {["ignore-scripts", "true"], ["ignorescripts", "true"], ["enablescripts", "false"], ["allow-git", "none"]}

is_harmless(entry) if [entry.name, entry.status] == ["minimumReleaseAgeExclude", "deleted"]

# A checksum goes with the version, and can only refuse a download.
is_harmless(entry) if {
	endswith(lower(entry.name), "sha256sum")
	entry.status in {"added", "modified"}
}

is_harmless(entry) if {
	regex.match(`^(minimum-?release-?age|min-release-age|npmminimalagegate)$`, lower(entry.name))
	entry.status == "added"
}
