package profile

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/standin"
)

const (
	profileVersion = 1
	common         = "common"
)

//go:embed builtin/*.toml
var builtin embed.FS

// Dir returns the folder of the user's profiles.
func Dir(home config.Home) string { return filepath.Join(home.Config, "profiles") }

// userFiles returns the user's profiles by name.
func userFiles(home config.Home) map[string]string {
	files, dir := map[string]string{}, Dir(home)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name, found := strings.CutSuffix(strings.ToLower(entry.Name()), ".toml"); found && name != common {
			files[name] = filepath.Join(dir, entry.Name())
		}
	}
	return files
}

// Builtin lists the profiles that come with the program.
func Builtin() (names []string) {
	entries, _ := builtin.ReadDir("builtin") // an embedded folder cannot fail to be read
	for _, entry := range entries {
		if name := strings.TrimSuffix(entry.Name(), ".toml"); name != common {
			names = append(names, name)
		}
	}
	return names
}

// Names lists the built-in profiles and the user's.
func Names(home config.Home) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(Builtin(), maps.Keys(userFiles(home))))))
}

// Load returns the profile for a command, or nil if there is none. A user's
// file with the name of a built-in profile adds to that.
func Load(home config.Home, command string) (*Profile, error) {
	name := strings.ToLower(filepath.Base(command))
	if !slices.Contains(Names(home), name) {
		return nil, nil
	}
	all, origin := standin.Fields{}, "the profile "+name
	var own []string
	for _, part := range []string{common, name} {
		fields, err := readBuiltin(part)
		if err != nil {
			return nil, err
		}
		if addTo(all, fields); part != common {
			own = slices.AppendSeq(own, maps.Keys(fields.Table("providers")))
		}
	}
	if file := userFiles(home)[name]; file != "" {
		fields, err := readUserFile(file)
		if err != nil {
			return nil, err
		}
		addTo(all, fields)
		own, origin = slices.AppendSeq(own, maps.Keys(fields.Table("providers"))), file
	}
	p := &Profile{Name: name, Version: profileVersion}
	content, err := toml.Marshal(all)
	if err == nil {
		err = config.Decode(origin, content, p)
	}
	if err != nil {
		return nil, err
	}
	p.Uses = slices.Compact(slices.Sorted(slices.Values(append(p.Uses, own...))))
	if err := p.check(); err != nil {
		return nil, fmt.Errorf("%s: %w; correct it and try again", origin, err)
	}
	return p, nil
}

// readBuiltin returns no fields for an agent that only the user has described.
func readBuiltin(name string) (standin.Fields, error) {
	content, _ := builtin.ReadFile("builtin/" + name + ".toml")
	return standin.ParseFields(name+".toml", content)
}

// readUserFile decodes a file by itself first, so that an error names its line.
func readUserFile(file string) (standin.Fields, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the profile: %w", err)
	}
	if err := config.Decode(file, content, &Profile{}); err != nil {
		return nil, err
	}
	return standin.ParseFields("profile.toml", content)
}

// addTo merges tables and joins lists. Any other value of more replaces the one in all.
func addTo(all, more standin.Fields) {
	for name, value := range more {
		earlier, wasList := all[name].([]any)
		if later, isList := value.([]any); isList && wasList {
			all[name] = slices.Concat(earlier, later)
		} else if all.Table(name) != nil && more.Table(name) != nil {
			addTo(all.Table(name), more.Table(name))
		} else {
			all[name] = value
		}
	}
}

func (p *Profile) check() error {
	if p.Version != profileVersion {
		return fmt.Errorf("version is %d, and this git-escrow reads version %d", p.Version, profileVersion)
	}
	for _, name := range p.Uses {
		provider, known := p.Providers[name]
		if !known {
			return fmt.Errorf("there is no provider %q, only %s", name, strings.Join(slices.Sorted(maps.Keys(p.Providers)), ", "))
		}
		for _, api := range p.apisOf(provider) {
			if p.APIs[api] == nil {
				return fmt.Errorf("there is no API %q, only %s", api, strings.Join(slices.Sorted(maps.Keys(p.APIs)), ", "))
			}
		}
		if i := slices.IndexFunc(provider.Hosts, func(h config.Place) bool { return h.Host == "" || h.Host[0] == '*' }); i >= 0 {
			return fmt.Errorf("%q is not one host, and a key must be bound to its own", provider.Hosts[i])
		}
	}
	if i := slices.IndexFunc(p.Set, func(entry string) bool { return strings.Index(entry, "=") < 1 }); i >= 0 {
		return fmt.Errorf("set takes entries such as \"NAME=value\", and %q is not one", p.Set[i])
	}
	if (p.Managed != "" || len(p.Defaults) > 0) && !filepath.IsAbs(p.Managed) {
		return errors.New("managed must be a folder that starts with /")
	}
	paths := slices.AppendSeq(slices.Clone(p.Above), maps.Keys(p.Defaults))
	for name, f := range p.Folders {
		if err := f.check(); err != nil {
			return fmt.Errorf("in the folder %q, %w", name, err)
		}
		paths = append(paths, name)
	}
	return checkPaths(paths)
}

func (f Folder) check() error {
	paths := slices.Concat(f.Settings, f.Memory, f.Installed, f.Copied, f.Conversations, f.Private, f.Logins)
	for _, log := range f.Logs {
		if paths = append(paths, log.Files); log.Project == "" && (log.Whole || log.Conversation == "") {
			return fmt.Errorf("the log %q needs the field that names its project", log.Files)
		}
	}
	for _, source := range f.Models {
		if paths = append(paths, source.Files...); source.Provider == "" && source.At == "" && !source.Variables {
			return fmt.Errorf("the models in %q need a provider", source.Files)
		}
	}
	for _, source := range f.Servers {
		if paths = append(paths, source.Files...); len(source.At) == 0 || slices.Contains(source.At, "") {
			return fmt.Errorf("the servers in %q need at, such as [\"mcpServers.*\"]", source.Files)
		}
	}
	for _, logins := range f.ServerLogins {
		paths = append(paths, logins.File)
	}
	if !slices.Contains([]string{"", "path", "marker"}, f.Naming) {
		return fmt.Errorf("naming is %q, and must be \"path\" or \"marker\"", f.Naming)
	}
	return checkPaths(append(paths, slices.DeleteFunc([]string{f.Instructions, f.Override, f.Mixed}, func(name string) bool { return name == "" })...))
}

func checkPaths(paths []string) error {
	for _, path := range paths {
		if !fs.ValidPath(path) || path == "." || path[0] == '~' {
			return fmt.Errorf("%q is not a plain relative path, such as \".agent\" or \"data/chats\"", path)
		}
	}
	return nil
}

func (p *Profile) apisOf(provider Provider) []string {
	if provider.APIs == nil {
		return slices.Sorted(maps.Keys(p.APIs))
	}
	return *provider.APIs
}
