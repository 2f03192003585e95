package git

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
)

// SettingsFile returns the entries of one configuration file and of those that
// it includes. Their scope is "local".
func SettingsFile(ctx context.Context, file string) ([]Setting, error) {
	settings, err := listSettings(ctx, call{args: []string{"config", "--file", file, "--includes"}, env: userEnv(), dir: "/"}, "/")
	for i := range settings {
		settings[i].Scope = "local"
	}
	return settings, err
}

// listSettings completes a "git config" that runs in dir.
func listSettings(ctx context.Context, config call, dir string) (settings []Setting, err error) {
	config.args = append(config.args, "--list", "--show-scope", "--show-origin", "-z")
	out, err := config.output(ctx)
	for fields := strings.Split(string(out), "\x00"); len(fields) > 3; fields = fields[3:] {
		key, value, hasValue := strings.Cut(fields[2], "\n")
		if !hasValue {
			value = "true"
		}
		s := Setting{Scope: fields[0], Key: key, Value: value}
		if file, ok := strings.CutPrefix(fields[1], "file:"); ok {
			s.Origin = filepath.Clean(AbsoluteURL(file, dir))
		}
		settings = append(settings, s)
	}
	return settings, err
}

// Parts splits a key such as "remote.origin.url". The subsection may be empty,
// or hold dots.
func (s Setting) Parts() (section, subsection, name string) {
	section, rest, _ := strings.Cut(s.Key, ".")
	dot := strings.LastIndex(rest, ".")
	return section, rest[:max(dot, 0)], rest[dot+1:]
}

// FormatSettings returns a configuration file with the entries.
func FormatSettings(settings []Setting) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var file []byte
	last := ""
	for _, s := range settings {
		header, subsection, name := s.Parts()
		if subsection != "" {
			header += ` "` + quote(subsection) + `"`
		}
		if header != last {
			file, last = fmt.Appendf(file, "[%s]\n", header), header
		}
		if value := quote(s.Value); strings.ContainsAny(value, "#; \t\r") {
			file = fmt.Appendf(file, "\t%s = \"%s\"\n", name, value)
		} else {
			file = fmt.Appendf(file, "\t%s = %s\n", name, value)
		}
	}
	return file
}

// SettingsVariable returns the entry of an environment that gives every git
// the settings on top of its files, and on top of the variable's earlier value.
// GIT_CONFIG_KEY_0 would do too, but agents drop variables with "KEY" in their name.
func SettingsVariable(earlier string, settings []Setting) string {
	quote := strings.NewReplacer("'", `'\''`).Replace
	for _, s := range settings {
		earlier += fmt.Sprintf(" '%s'='%s'", quote(s.Key), quote(s.Value))
	}
	return "GIT_CONFIG_PARAMETERS=" + strings.TrimLeft(earlier, " ")
}

// Spellings returns the usual ways to write a remote's URL, beginning with the
// given one. On a forge these are its HTTPS and both its SSH addresses.
func Spellings(remote string) []string {
	bare, _ := SplitLogin(remote)
	stem := func(s string) string { return strings.TrimSuffix(strings.TrimRight(s, "/"), ".git") }
	stems := []string{stem(bare)}
	switch a := parseAddress(bare); {
	case a.scheme == "" && strings.HasPrefix(a.path, "/"):
		return []string{remote, "file://" + remote}
	case a.scheme == "file":
		return []string{remote, a.path}
	case a.scheme == "":
		return []string{remote}
	case !strings.Contains(a.host, ":") && (a.scheme == "https" || a.scheme == "ssh" && a.user == "git"):
		dir := stem(strings.TrimPrefix(a.path, "/"))
		stems = append(stems, "https://"+a.host+"/"+dir, "git@"+a.host+":"+dir, "ssh://git@"+a.host+"/"+dir)
	}
	all := []string{remote}
	for _, s := range stems {
		all = append(all, s, s+".git")
	}
	return all
}
