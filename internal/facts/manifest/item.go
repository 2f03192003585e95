package manifest

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/policies/data"
)

// The kinds of entry. docs/rules.md explains them to people who write rules.
const (
	kindContent       = "content"
	kindSetting       = "setting"
	kindScript        = "script"
	kindInstallScript = "install-script"
	kindReleaseScript = "release-script"
	kindScriptTwin    = "script-twin"
	kindHook          = "hook"
	kindHookVersion   = "hook-version"
	kindDependency    = "dependency"
	kindSource        = "source"
	kindHost          = "host"
	kindChecksum      = "checksum"
	kindBuild         = "build"
	kindDownload      = "download"
	kindDecode        = "decode"
	kindProcess       = "process"
	kindProbe         = "probe"
	kindAutorun       = "autorun"
	kindAttribute     = "attribute"
)

// An item is one thing that a file says.
type item struct {
	kind, name string
	id         string // tells items with one name apart
	value      string // what is compared
	shown      string // what the policy may see of it
	line       int
	grows      bool // the value is a list of words, and gaining one is no change
}

// A file is what a format's reader works on.
type file struct {
	path, mode string
	content    []byte
	items      map[string]item
	spent      int // bytes, on items
}

// maxItemBytes bounds what a small file with long, nested names can grow to.
const maxItemBytes = 64 << 20

func (f *file) full() bool { return f.spent > maxItemBytes }

// put adds an item. One that is there already gains the value, so neither hides the other.
func (f *file) put(it item) {
	const overhead = 128
	if f.spent += len(it.name) + len(it.id) + overhead; f.full() {
		return
	}
	key := it.kind + "\x00" + it.name + "\x00" + it.id
	if earlier, ok := f.items[key]; ok {
		if earlier.value == it.value {
			return
		}
		it.value = fingerprint(earlier.value + "\x00" + it.value)
	}
	f.items[key] = it
}

func (f *file) add(kind, name, value string) {
	f.put(item{kind: kind, name: name, value: value, shown: value})
}

// source notes that a dependency comes from somewhere other than a registry.
func (f *file) source(name, from string) {
	f.put(item{kind: kindSource, name: name, id: from, shown: from})
}

// localSource notes a dependency on a path, unless that is a folder of this repository.
func (f *file) localSource(name, target string) {
	if f.leaves(target) || isArchiveName(target) {
		f.source(name, target)
	}
}

// leaves reports whether a path that the file names is outside the repository.
func (f *file) leaves(target string) bool {
	target = strings.ReplaceAll(target, `\`, "/")
	joined := path.Join(path.Dir(f.path), target)
	return strings.HasPrefix(target, "/") || strings.HasPrefix(target, "~") || strings.ContainsAny(target, ":$") ||
		joined == ".." || strings.HasPrefix(joined, "../")
}

func isArchiveName(name string) bool {
	return slices.Contains([]string{".tgz", ".gz", ".tar", ".zip", ".whl", ".bz2", ".xz", ".gem"}, strings.ToLower(path.Ext(name)))
}

// difference returns the entries that lead from one reading to another.
func difference(before, after map[string]item) []facts.Entry {
	var entries []facts.Entry
	for key, now := range after {
		was, existed := before[key]
		status := "added"
		if existed {
			status = "modified"
		}
		// A lockfile gains and loses thousands of checksums. Only a changed one says anything.
		if existed && !now.keeps(was) || !existed && now.kind != kindChecksum {
			entries = append(entries, facts.Entry{Kind: now.kind, Name: show(now.name), Status: status, Old: show(was.shown), New: show(now.shown), Line: now.line})
		}
	}
	for key, was := range before {
		if _, kept := after[key]; !kept && was.kind != kindChecksum {
			entries = append(entries, facts.Entry{Kind: was.kind, Name: show(was.name), Status: "deleted", Old: show(was.shown)})
		}
	}
	slices.SortFunc(entries, func(a, b facts.Entry) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Status, b.Status),
			cmp.Compare(a.Line, b.Line), cmp.Compare(a.New, b.New), cmp.Compare(a.Old, b.Old))
	})
	return slices.Compact(entries)
}

func (now item) keeps(was item) bool {
	if !now.grows || now.value == was.value {
		return now.value == was.value
	}
	words := strings.Fields(now.value)
	slices.Sort(words)
	return !slices.ContainsFunc(strings.Fields(was.value), func(word string) bool {
		_, kept := slices.BinarySearch(words, word)
		return !kept
	})
}

// hashes notes the checksums of a Python release, which gains one with each new wheel.
func (f *file) hashes(pin string, sums []string) {
	if len(sums) > 0 {
		f.put(item{kind: kindChecksum, name: pin, value: strings.Join(sums, " "), grows: true})
	}
}

const maxShown = 160

var urlCredentials = match.Regexp(`(://)[^/\s]*@|(://[^\s?]*\?)[^\s#]*`)

// show makes text from a file fit for the policy's input, which goes on record.
func show(s string) string {
	if s == "" {
		return ""
	}
	if strings.Contains(s, "://") {
		s = urlCredentials().ReplaceAllString(urlCredentials().ReplaceAllString(s, "$1$2"), "$1$2")
	}
	if s = secrets.Redact(s); len(s) > maxShown {
		s = s[:maxShown] + "…"
	}
	return strings.ToValidUTF8(s, "")
}

func fingerprint(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:16])
}

var versionNumber = match.Regexp(`(^|[^\d.])\d+(\.\d+){1,2}($|[^\d.]|\.[a-z])`)

// unversioned blanks version numbers, so that a bump compares equal. A host stays
// as it is, since another digit there is another owner.
func unversioned(s string) string {
	blanked := versionNumber().ReplaceAllString(s, "${1}0$3")
	for _, address := range addresses().FindAllString(s, -1) {
		blanked += " " + hostOf(address)
	}
	return blanked
}

var addresses = match.Regexp(`(?i)\b[a-z][a-z0-9+]*://[^\s"'<>()]+|\bgit@[\w.-]+:[^\s"'<>()]+`)

// sharedHosts serve anybody's files, so there the first two folders say whose they are.
var sharedHosts = data.Words("publishers", "shared-host")

// hostOf returns the part of an address that says who serves it.
func hostOf(address string) string {
	scheme, rest, ok := strings.Cut(address, "://")
	if !ok {
		scheme, rest = "ssh", strings.Replace(address, ":", "/", 1)
	}
	scheme = scheme[strings.LastIndex(scheme, "+")+1:]
	rest = strings.ReplaceAll(rest, `\`, "/")
	if end := strings.IndexAny(rest, "?#"); end >= 0 {
		rest = rest[:end]
	}
	host, folders, _ := strings.Cut(rest, "/")
	host = host[strings.LastIndex(host, "@")+1:]
	if host = strings.ToLower(host); match.Is(host, sharedHosts) {
		parts := strings.Split(path.Clean("/"+folders), "/")
		owned := 3
		if len(parts) > 3 && parts[1] == "api" { // GitLab's registries are at /api/v4/projects/ID
			owned = 5
		}
		host += strings.TrimSuffix(strings.Join(parts[:min(owned, len(parts))], "/"), ".git")
	}
	return strings.ToLower(scheme + "://" + host)
}

// publisherOf returns the account that a repository belongs to, or else its whole address.
func publisherOf(address string) string {
	host := hostOf(address)
	if account, _, _ := cutLast(host, "/"); strings.Count(host, "/") == 4 {
		return account
	}
	return strings.ToLower(address)
}

// hosts notes who serves each address in a text.
func (f *file) hosts(s string) {
	if strings.Contains(s, "://") || strings.Contains(s, "git@") {
		for _, address := range addresses().FindAllString(s, -1) {
			f.add(kindHost, hostOf(address), "")
		}
	}
}
