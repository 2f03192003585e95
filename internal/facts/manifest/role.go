package manifest

import (
	"bytes"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/facts/match"
)

// The roles that need code here. policies/data/guarded_paths.txt has them all.
const (
	rolePackage       = "package"
	roleLockfile      = "lockfile"
	roleInstallCode   = "install-code"
	roleInstallHook   = "install-hook"
	roleBuildScript   = "build-script"
	rolePatch         = "dependency-patch"
	roleVendored      = "vendored"
	roleAgentSettings = "agent-settings"
	roleInstructions  = "agent-instructions"
	roleShellHook     = "shell-hook"
	roleEditorScript  = "editor-script"
	roleDevContainer  = "dev-container"
	roleGitHook       = "git-hook"
	roleHookConfig    = "hook-config"
	roleAttributes    = "git-attributes"
	roleGitSettings   = "git-settings"
	roleCodeOwners    = "code-owners"
	roleFolder        = "settings-folder"
)

// A fileKind is a role, and the reader of the file's format.
type fileKind struct {
	role string
	read func(*file) error
}

// formats are the readers that the catalogue of guarded paths can name.
func formats() map[string]func(*file) error {
	return map[string]func(*file) error{
		"attributes":            plain(readAttributes),
		"autoconf":              readAutoconf,
		"build-script":          readBuildScript,
		"cargo":                 structured(readCargo),
		"code-manifest":         plain(readCodeManifest),
		"code-owners":           plain(readCodeOwners),
		"composer":              structured(readComposer),
		"composer-lock":         structured(readComposerLock),
		"conda":                 structured(readCondaEnvironment),
		"deno":                  structured(readDeno),
		"dev-container":         structured(readDevContainer),
		"embedded-requirements": plain(readEmbeddedRequirements),
		"go-mod":                readGoModule,
		"go-sum":                plain(readGoSum),
		"gradle":                plain(readGradle),
		"ini":                   plain(readINI),
		"install-code":          readInstallCode,
		"json-lock":             structured(readJSONLock),
		"mise":                  structured(readMise),
		"msbuild":               readMSBuild,
		"none":                  nil,
		"npm-lock":              structured(readNPMLock),
		"package-json":          structured(readPackageJSON),
		"pipfile":               structured(readPipfile),
		"pnpm-lock":             structured(readPNPMLock),
		"pnpm-workspace":        structured(readPNPMWorkspace),
		"pom":                   readPOM,
		"pre-commit":            structured(readPreCommit),
		"probing-script":        readProbingScript,
		"pubspec":               structured(readPubspec),
		"pyproject":             structured(readPyProject),
		"requirements":          readRequirements,
		"settings":              structured(readSettings),
		"submodules":            readSubmodules,
		"tasks":                 structured(readTasks),
		"text-lock":             plain(readTextLock),
		"toml-lock":             readTOMLLock,
		"whole":                 readWhole,
		"workspace":             structured(readWorkspace),
		"xml":                   readXMLSettings,
		"yarn-lock":             readYarnLock,
	}
}

// plain makes a reader of a function that takes any text, and so cannot fail.
func plain(read func(*file)) func(*file) error {
	return func(f *file) error { read(f); return nil }
}

// entries returns the part of the catalogue that this package reads.
func entries() []guarded.Entry {
	return slices.DeleteFunc(slices.Clone(guarded.Entries()), func(e guarded.Entry) bool {
		return e.Role == "git" || e.Role == "policy" || strings.HasPrefix(e.Role, "ci-")
	})
}

var kinds = sync.OnceValue(func() map[string]fileKind {
	byPath, readers := map[string]fileKind{}, formats()
	for _, e := range entries() {
		byPath[e.Path] = fileKind{e.Role, readers[e.Format]}
	}
	return byPath
})

// Role returns the role that a path has by its name alone, or "". The path is
// folded, as in facts.Change.
func Role(folded string) string { return kindOf(folded).role }

func kindOf(folded string) fileKind {
	known := kinds()
	dir, name := path.Split(folded)
	if kind, ok := known[folded[strings.LastIndexByte(strings.TrimSuffix(dir, "/"), '/')+1:]]; ok && dir != "" {
		return kind
	}
	if kind, ok := folderKind(known, dir); ok {
		return kind
	}
	if kind, ok := known[name]; ok && !isPageAboutAgents(dir, name) {
		return kind
	}
	if kind, ok := known["*"+path.Ext(name)]; ok {
		return kind
	}
	kind := patternKind(dir, name)
	if kind.role == "" && (guarded.IsFolder(name) || guarded.IsFolder(path.Base(dir)+"/"+name)) {
		kind.role = roleFolder // as a file, it is a symlink or a submodule in the folder's place
	}
	return kind
}

// isPageAboutAgents tells the one name that is too common to mean instructions below the top.
func isPageAboutAgents(dir, name string) bool { return name == "agent.md" && dir != "" }

// folderKind finds the outermost known folder. All of them start with a dot.
func folderKind(known map[string]fileKind, dir string) (fileKind, bool) {
	for rest := dir; rest != ""; {
		first, after, _ := strings.Cut(rest, "/")
		if strings.HasPrefix(first, ".") {
			second, _, isFolder := strings.Cut(after, "/")
			if kind, ok := known[first+"/"+second+"/"]; ok && isFolder {
				return kind, true
			}
			// Agents keep their notes and their own checkouts beside their settings.
			kind, ok := known[first+"/"]
			if scratch := kind.role == roleAgentSettings && (second == "plans" || second == "worktrees"); ok && !scratch {
				return kind, true
			}
		}
		rest = after
	}
	return fileKind{}, false
}

var (
	packagingName = match.Regexp(`^(pre|post)?[-_]?(build|package|bundle|dist|install|release|publish|prepare|prepack|autogen|gulpfile|gruntfile)([-_.][\w.-]*)?\.(sh|bash|ps1|py|rb|[cm]?[jt]s)$`)
	toolFolder    = match.Regexp(`^$|(^|/)(scripts?|tools?|build|bin|ci|hack|packaging)/$`)
)

// patternKind knows the names that the table cannot spell.
func patternKind(dir, name string) fileKind {
	stem, _, _ := strings.Cut(strings.TrimPrefix(name, "."), ".")
	switch ext, parent := path.Ext(name), path.Base(dir); {
	case (ext == ".txt" || ext == ".in") && (strings.Contains(stem, "requirements") || strings.HasPrefix(stem, "constraints") || parent == "requirements"):
		return fileKind{rolePackage, readRequirements}
	case stem == "lefthook" || stem == "lefthook-local":
		if ext == ".yml" || ext == ".yaml" || ext == ".toml" || ext == ".json" || ext == ".jsonc" {
			return fileKind{roleGitHook, structured(readSettings)}
		}
	case ext == ".toml" && (stem == "mise" || match.Suffix("/"+dir, "/mise/conf.d/ /.mise/conf.d/") || stem == "config" && match.Is(parent, "mise .mise")):
		return fileKind{roleShellHook, structured(readMise)}
	case stem == "dockerfile" && ext != ".go" && ext != ".md", strings.Contains(name, ".config.") && strings.HasSuffix(ext, "s"):
		return fileKind{roleBuildScript, readBuildScript}
	case ext == ".patch" && parent == "patches" && strings.ContainsAny(name, "+@"):
		return fileKind{rolePatch, readWhole} // as patch-package and pnpm name them
	case strings.Contains(".sh.bash.ps1.py.rb.js.cjs.mjs.ts.cts.mts", ext) && toolFolder().MatchString(dir) && packagingName().MatchString(name):
		return fileKind{roleBuildScript, readBuildScript}
	}
	return fileKind{}
}

const sniffSize = 512

var (
	programMarks = []string{
		"\x7fELF", "MZ", "\xfe\xed\xfa", "\xce\xfa\xed\xfe", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe", "\x00asm", "dex\n", "!<arch>\n", "#!",
	}
	archiveMarks = []string{
		"PK\x03\x04", "\x1f\x8b", "\xfd7zXZ\x00", "BZh", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!", "LZIP", "\x5d\x00\x00", "\x04\x22\x4d\x18",
	}
	// Pictures and translations that the standard library does not know.
	mediaMarks = []string{"II*\x00", "MM\x00*", "icns", "8BPS", "gimp xcf", "fLaC", "glTF", "\xde\x12\x04\x95", "\x95\x04\x12\xde"}
)

// sniff says what binary content is, by its first bytes and never by its name.
func sniff(start []byte) string {
	starts := func(mark string) bool { return bytes.HasPrefix(start, []byte(mark)) }
	at := func(offset int, mark string) bool {
		return bytes.HasPrefix(start[min(offset, len(start)):], []byte(mark))
	}
	switch family, subtype, _ := strings.Cut(http.DetectContentType(start), "/"); {
	case slices.ContainsFunc(programMarks, starts), at(2, "\r\n\x00\x00\x00\x00"), at(2, "\r\n\x01\x00\x00\x00"): // the last two: compiled Python
		return "program"
	case slices.ContainsFunc(archiveMarks, starts), at(257, "ustar"):
		return "archive"
	case family == "image", family == "audio", family == "video", family == "font", subtype == "pdf", subtype == "ogg",
		subtype == "vnd.ms-fontobject", at(4, "ftyp"), slices.ContainsFunc(mediaMarks, starts):
		return "media"
	case strings.Contains(subtype, "utf-16"):
		return "text"
	}
	return "unknown"
}
