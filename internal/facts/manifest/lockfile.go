package manifest

import (
	"bytes"
	"cmp"
	"path"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

func readNPMLock(f *file, document node) {
	for place, locked := range document.get("packages").fields() {
		_, name, installed := cutLast(place, "node_modules/")
		if alias := locked.get("name").text(); installed && alias != "" && alias != name {
			f.alias(name, alias)
			name = alias
		}
		if locked.get("link").text() == "true" {
			f.localSource(name, locked.get("resolved").text())
		} else if installed {
			f.npmPackage(name, locked.get("version").text(), locked.get("resolved").text(), locked.get("integrity").text())
		}
	}
	f.npmTree(document.get("dependencies"))
}

// npmTree reads the nested form of the first lockfile versions.
func (f *file) npmTree(dependencies node) {
	for name, locked := range dependencies.fields() {
		version := locked.get("version").text()
		if alias, ok := strings.CutPrefix(version, "npm:"); ok {
			f.alias(name, withoutVersion(alias))
			name = withoutVersion(alias)
			version = strings.TrimPrefix(alias, name+"@")
		}
		f.hosts(version)
		f.npmPackage(name, version, locked.get("resolved").text(), locked.get("integrity").text())
		f.npmTree(locked.get("dependencies"))
	}
}

var secondCopy = match.Regexp(`^(-cjs|-esm|-?v?\d+)?$`)

// alias notes a name that a lockfile gives to another package. Libraries use
// names such as "wrap-ansi-cjs" for a second version of the same one.
func (f *file) alias(name, actual string) {
	if ending, same := strings.CutPrefix(name, actual); !same || !secondCopy().MatchString(ending) {
		f.source(name, "npm:"+actual)
	}
}

func (f *file) npmPackage(name, version, resolved, integrity string) {
	if integrity != "" {
		// A move to a stronger algorithm is no change of content.
		for hash := range strings.FieldsSeq(integrity) {
			algorithm, _, _ := strings.Cut(hash, "-")
			f.put(item{kind: kindChecksum, name: name + "@" + version, id: algorithm, value: hash})
		}
	}
	address, _, _ := strings.Cut(resolved, "#")
	if !strings.Contains(address, "://") {
		if address != "" {
			f.npmSource(name, address)
		}
		return
	}
	f.add(kindHost, hostOf(address), "")
	// Anybody can publish to a public registry, so its host alone proves nothing.
	tarball := "/" + name + "/-/" + path.Base(name) + "-" + version + ".tgz"
	spelt := strings.NewReplacer("%2f", "/", "%2F", "/", "%40", "@").Replace(address)
	if host := hostOf(address); strings.HasSuffix(host, "//registry.npmjs.org") || strings.HasSuffix(host, "//registry.yarnpkg.com") {
		if !strings.EqualFold(spelt, host+tarball) {
			f.source(name, address)
		}
	} else if !strings.Contains(spelt, "/"+name+"/") || strings.Count(host, "/") > 2 { // no mirror of a registry
		f.source(name, resolved)
	}
}

func cutLast(s, separator string) (before, after string, found bool) {
	if at := strings.LastIndex(s, separator); at >= 0 {
		return s[:at], s[at+len(separator):], true
	}
	return "", s, false
}

func readPNPMLock(f *file, documents node) {
	for _, document := range documents.list() {
		for key, locked := range document.get("packages").fields() {
			key, _, _ = strings.Cut(strings.TrimPrefix(key, "/"), "(")
			name, resolution := withoutVersion(key), locked.get("resolution")
			f.npmPackage(name, strings.TrimPrefix(key, name+"@"), resolution.get("tarball").text(), resolution.get("integrity").text())
			f.hosts(resolution.get("repo").text())
		}
		for _, importer := range document.get("importers").fields() {
			for _, section := range importer.fields() {
				for name, locked := range section.fields() {
					if version, _, _ := strings.Cut(locked.get("version").text(), "("); withoutVersion(version) != version && !strings.Contains(version, ":") {
						f.alias(name, strings.TrimPrefix(withoutVersion(version), "/"))
					}
				}
			}
		}
	}
}

func readYarnLock(f *file) error {
	if bytes.HasPrefix(f.content, []byte("__metadata:")) || bytes.Contains(f.content, []byte("\n__metadata:")) {
		document, err := decodeYAML(f.content)
		for wanted, locked := range document.fields() {
			resolution := locked.get("resolution").text()
			if resolution != "" {
				f.alias(withoutVersion(wanted), withoutVersion(resolution))
			}
			f.hosts(strings.NewReplacer("%3A", ":", "%2F", "/").Replace(resolution))
			if sum := locked.get("checksum").text(); sum != "" {
				// Each version of Yarn's cache has its own checksums.
				f.put(item{kind: kindChecksum, name: resolution, id: document.get("__metadata", "cacheKey").text(), value: sum})
			}
		}
		// The first format's parser would take these lines too.
		readClassicYarnLock(f)
		return err
	}
	readClassicYarnLock(f)
	return nil
}

func readClassicYarnLock(f *file) {
	name, fields := "", map[string]string{}
	flush := func() {
		if fields["resolved"] != "" {
			f.npmPackage(name, fields["version"], strings.ReplaceAll(fields["resolved"], `\/`, "/"), fields["integrity"])
		}
		clear(fields)
	}
	for line := range strings.Lines(string(f.content)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch key = strings.Trim(key, `":,`); {
		case key == "" || key[0] == '#' || strings.HasPrefix(line, "    ") && fields["version"] != "" && !strings.Contains(value, "://"):
		case line[0] != ' ':
			flush()
			name = withoutVersion(key)
			if alias, ok := strings.CutPrefix(key, name+"@npm:"); ok && strings.Contains(alias, "@") {
				f.alias(name, withoutVersion(alias))
				name = withoutVersion(alias)
			}
		default:
			fields[key] = strings.Trim(value, `" `)
		}
	}
	flush()
}

// readTOMLLock reads the lockfiles of Cargo, Poetry, uv and PDM.
func readTOMLLock(f *file) error {
	document, err := decodeTOML(f.content)
	for _, locked := range append(document.get("package").list(), document.get("packages").list()...) {
		name := locked.get("name").text() + "@" + locked.get("version").text()
		if sum := locked.get("checksum").text(); sum != "" {
			f.put(item{kind: kindChecksum, name: name, id: locked.get("source").text(), value: sum})
		}
		for _, key := range []string{"files", "sdist", "wheels"} {
			for _, archive := range locked.get(key).list() {
				f.pythonArchive(locked.get("name").text(), name, archive)
			}
		}
		for _, key := range []string{"source", "git", "url", "index", "vcs", "archive"} {
			locked.get(key).walk(nil, "", func(_ []string, _ string, leaf node) { f.hosts(leaf.text()) })
		}
	}
	return err
}

func (f *file) pythonArchive(project, release string, archive node) {
	if f.full() {
		return
	}
	address := archive.get("url").text()
	name := path.Base(cmp.Or(address, archive.get("file").text()))
	f.put(item{kind: kindChecksum, name: release, id: name, value: archive.get("hash").text() + archive.get("hashes").text()})
	if address != "" {
		f.add(kindHost, hostOf(address), "")
		if !strings.HasPrefix(pythonName(name), pythonName(project)+"-") {
			f.source(project, address)
		}
	}
}

func readGoSum(f *file) {
	for line := range strings.Lines(string(f.content)) {
		if words := strings.Fields(line); len(words) == 3 {
			f.put(item{kind: kindChecksum, name: words[0] + "@" + words[1], value: words[2]})
		}
	}
}

// readComposerLock knows that Packagist hosts nothing: each package has its own
// repository, so what counts is that a package stays where it was.
func readComposerLock(f *file, document node) {
	for _, locked := range append(document.get("packages").list(), document.get("packages-dev").list()...) {
		name, version, dist := locked.get("name").text(), locked.get("version").text(), locked.get("dist")
		for _, address := range []string{dist.get("url").text(), locked.get("source", "url").text()} {
			if host := hostOf(address); strings.Contains(address, ":") && !strings.HasPrefix(host, "https://github.com/") && host != "https://api.github.com" {
				f.add(kindHost, host, "")
			}
		}
		if !strings.Contains(version, "dev") {
			f.put(item{kind: kindChecksum, name: name + "@" + version, value: dist.get("url").text() + dist.get("reference").text() + dist.get("shasum").text()})
		}
	}
}

func readJSONLock(f *file, document node) {
	document.walk(nil, "", func(keys []string, _ string, leaf node) {
		f.hosts(leaf.text())
		if len(keys) == 2 && keys[0] == "remote" {
			f.hosts(keys[1])
			f.put(item{kind: kindChecksum, name: keys[1], value: leaf.text()})
		}
	})
	for _, section := range []string{"default", "develop"} { // Pipenv
		for name, locked := range document.get(section).fields() {
			var sums []string
			for _, sum := range locked.get("hashes").list() {
				sums = append(sums, sum.text())
			}
			f.hashes(name+locked.get("version").text(), sums)
		}
	}
	for _, locked := range document.get("packages").fields() { // Bun
		if parts := locked.list(); len(parts) == 4 {
			f.put(item{kind: kindChecksum, name: parts[0].text(), value: parts[3].text()})
		}
	}
}

var (
	gemChecksum = match.Regexp(`^\s*(\S+) \((\S+)\) (sha256=\S+)`)
	hexChecksum = match.Regexp(`\{:hex, :(\w+), "([^"]+)", "(\w+)"`)
)

func readTextLock(f *file) {
	for line := range strings.Lines(string(f.content)) {
		f.hosts(line)
		for _, match := range [][]string{gemChecksum().FindStringSubmatch(line), hexChecksum().FindStringSubmatch(line)} {
			if match != nil {
				f.put(item{kind: kindChecksum, name: match[1] + "@" + match[2], value: match[3]})
			}
		}
	}
}
