package toolenv

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
)

// usualVariables are the globs of the variables that carry in by default.
var usualVariables = slices.Concat(toolchainVariables, strings.Fields(`
	PATH SHELL USER LOGNAME TZ LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME CI
	TERM TERM_PROGRAM TERM_PROGRAM_VERSION COLORTERM COLORFGBG COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE
	EDITOR VISUAL PAGER LESS EMAIL SOURCE_DATE_EPOCH
	GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE
	GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_PAGER GIT_LFS_SKIP_SMUDGE
	CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH
	CGO_ENABLED CGO_CFLAGS CGO_LDFLAGS GOOS GOARCH GOPATH GOCACHE GOMODCACHE GOFLAGS GOEXPERIMENT GOTOOLCHAIN
	GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB GOWORK GOMAXPROCS
	NODE_ENV NODE_OPTIONS NODE_PATH NVM_BIN PNPM_HOME COREPACK_NPM_REGISTRY
	PYENV_VERSION PYTHONPATH PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE CONDA_DEFAULT_ENV PIP_INDEX_URL PIP_EXTRA_INDEX_URL
	RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE GEM_PATH RBENV_VERSION
	MISE_ENV MISE_*_VERSION ASDF_*_VERSION NODENV_VERSION HUSKY LEFTHOOK`))

// Environment returns the variables of this process that carry in: the usual
// ones, with no login left in any URL, and unchanged those that more names.
func Environment(more []string) []string {
	var env []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc(more, func(glob string) bool { ok, _ := path.Match(glob, name); return ok }) {
			env = append(env, entry)
		} else if match.AnyGlob(usualVariables, name) {
			env = append(env, WithoutLogins(entry))
		}
	}
	return env
}

// Override returns env with the entries in the place of any of the same name.
func Override(env []string, entries ...string) []string {
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), entry)
	}
	return env
}

// Over SSH, a user's name alone is no secret.
var loginInURL = match.Regexp(`(?i)((?:https?|ftps?)://)[^/\s"']*@|(://[^/\s"':@]*):[^/\s"']*(@)`)

// WithoutLogins removes the passwords and tokens from the URLs in s.
func WithoutLogins(s string) string {
	if !strings.Contains(s, "@") || !strings.Contains(s, "://") {
		return s
	}
	return loginInURL().ReplaceAllString(s, "$1$2$3")
}

// PackageSettings returns the user's settings for npm, pip, uv, cargo and Go with
// no credential left in them. It covers those that lie in the mounts, too.
func PackageSettings(home string, mounts []sandbox.Mount) []sandbox.File {
	in := filepath.Join
	sources := map[string]string{
		in(home, ".npmrc"):               cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig")),
		in(home, ".config/go/env"):       in(configHome(home), "go/env"),
		in(home, ".config/pip/pip.conf"): cmp.Or(os.Getenv("PIP_CONFIG_FILE"), in(configHome(home), "pip/pip.conf")),
		in(home, ".cargo/config.toml"):   in(cmp.Or(os.Getenv("CARGO_HOME"), in(home, ".cargo")), "config.toml"),
		in(home, ".config/uv/uv.toml"):   cmp.Or(os.Getenv("UV_CONFIG_FILE"), in(configHome(home), "uv/uv.toml")),
		in(home, ".pip/pip.conf"):        "",
		"/etc/pip.conf":                  "",
		"/usr/etc/npmrc":                 "",
		"/usr/local/etc/npmrc":           "",
	}
	for _, m := range mounts {
		for _, pattern := range []string{"etc/npmrc", "versions/node/*/etc/npmrc", "pip.conf"} {
			found, _ := filepath.Glob(in(m.Target, pattern))
			for _, path := range found {
				sources[path] = ""
			}
		}
	}
	var files []sandbox.File
	for path, source := range sources {
		if content, err := os.ReadFile(cmp.Or(source, path)); err == nil {
			files = append(files, sandbox.File{Path: path, Content: cleanSettings(content)})
		}
	}
	return files
}

// leftOut marks the settings that hold a credential, or that point to a proxy
// or a certificate on the host.
var leftOut = []string{"auth", "token", "password", "secret", "credential", "key", "cert", "cafile", "cainfo", "proxy", "username", "otp"}

// cleanSettings keeps the sections and the harmless "name = value" lines of a file.
func cleanSettings(file []byte) []byte {
	var kept []byte
	keeping, inEnv := true, false
	for line := range strings.Lines(string(text.Normalize(file))) {
		name, _, isSetting := strings.Cut(strings.ToLower(strings.TrimSpace(line)), "=")
		switch name = strings.TrimSpace(name); {
		case name == "" || name[0] == '#' || name[0] == ';':
			continue
		case !isSetting && name[0] == '[':
			inEnv = name == "[env]"
			keeping = !inEnv
		case isSetting && name[0] != '"':
			marked := slices.ContainsFunc(leftOut, func(word string) bool { return strings.Contains(name, word) })
			keeping = !inEnv && name != "ca" && name != "ca[]" && name != "cache" && (!marked || name == "goproxy" || name == "gonoproxy")
		}
		if keeping { // any other line goes on from the one before
			kept = append(kept, WithoutLogins(line)...)
		}
	}
	return kept
}
