package server

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/text"
)

const scriptType = "text/x-shellscript; charset=utf-8"

// script returns what a POSIX shell runs to work through the service at a URL
// with a login. Out is nil for git alone. No secret is in it but that login.
func script(at *url.URL, out *taskOutbox) string {
	var s strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&s, format+"\n", args...) }
	line("# Run this with eval or \".\" in the agent's shell. It holds the agent's token.")
	line("export ESCROW_REMOTE=%s", text.ShellQuote(at.String()))
	if out == nil {
		return s.String()
	}

	// A folder for each shell, since nothing else is sure to be writable and its own.
	const folder = "/$escrow_dir"
	files := out.Files()
	line("escrow_dir=$(mktemp -d)")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		line(`printf %%s %s > "$escrow_dir/%s"`, text.ShellQuote(string(files[name])), name)
	}
	// The service's own certificate may need them.
	line(`[ ! -r "${SSL_CERT_FILE:-}" ] || cat "$SSL_CERT_FILE" | tee -a "$escrow_dir/%s" >> "$escrow_dir/%s"`, outbox.ExtraFile, outbox.BundleFile)
	for _, entry := range slices.Concat(out.EnvElsewhere(at, folder), out.env) {
		name, value, _ := strings.Cut(entry, "=")
		value = strings.ReplaceAll(text.ShellQuote(value), folder, `'"$escrow_dir"'`)
		if between, isList := map[string]string{"NODE_OPTIONS": " ", "NO_PROXY": ",", "no_proxy": ","}[name]; isList { // the container's own stay
			value = fmt.Sprintf(`"${%[1]s:+$%[1]s%[2]s}"%[3]s`, name, between, value)
		}
		if isVariable(name) {
			line("export %s=%s", name, value)
		}
	}
	logins := out.Logins().Files
	for _, name := range slices.Sorted(maps.Keys(logins)) {
		line(`[ -e "$HOME"/%[1]s ] || { mkdir -p "$HOME"/%[2]s && printf %%s %[3]s > "$HOME"/%[1]s; }`,
			text.ShellQuote(name), text.ShellQuote(path.Dir(name)), text.ShellQuote(string(logins[name])))
	}
	for _, setting := range overHTTPS(out) {
		line(`export "GIT_CONFIG_KEY_${GIT_CONFIG_COUNT:-0}"=%s "GIT_CONFIG_VALUE_${GIT_CONFIG_COUNT:-0}"=%s`, text.ShellQuote(setting.Key), text.ShellQuote(setting.Value))
		line("export GIT_CONFIG_COUNT=$((${GIT_CONFIG_COUNT:-0} + 1))")
	}
	line("unset escrow_dir")
	return s.String()
}

// isVariable reports whether a shell can set a variable of that name.
func isVariable(name string) bool {
	return name != "" && !strings.ContainsAny(name[:1], "0123456789") &&
		strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}

// overHTTPS returns the settings that send git to the proxy in the place of SSH.
func overHTTPS(out *taskOutbox) (settings []git.Setting) {
	for _, remote := range out.remotes {
		real, err := url.Parse(git.RepoName(remote.URL))
		if err != nil {
			continue
		}
		host := real.Host
		if real.Scheme == "ssh" {
			host = strings.TrimPrefix(real.Hostname(), "ssh.")
		}
		_, overSSH := git.ForgeOf(remote.URL)
		for _, start := range overSSH {
			if setting := (git.Setting{Key: "url.https://" + host + "/.insteadOf", Value: start}); !slices.Contains(settings, setting) {
				settings = append(settings, setting)
			}
		}
	}
	return settings
}
