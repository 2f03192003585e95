package profile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/sandbox"
)

// A Visit is an agent's state as one task has it.
type Visit struct {
	Spec      sandbox.Spec
	Variables []string // globs of the variables that carry in
	Env       []string // entries to add
	Hosts     []string // hosts and base URLs of the model

	profile  *Profile
	state    state
	copy     *os.Root        // the task writes here, so nothing in it is trusted
	settings map[string]file // as they were on the host
	values   entries         // the mixed file's state, likewise
	logins   map[string]file // as last seen in the copy
	stop     func()
}

// Enter prepares the agent's state for a task that works in project. The copy
// is made in an empty folder. Logins are kept in step until Leave or Close.
func (p *Profile) Enter(home, project, folder string) (*Visit, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	v := &Visit{
		Variables: slices.Clone(p.variables), Hosts: slices.Clone(p.hosts),
		profile: p, state: p.state(home), copy: root, settings: map[string]file{}, logins: map[string]file{},
	}
	v.state.Project = project
	inside := filepath.Join(home, p.folder)
	v.Spec.Mounts = []sandbox.Mount{{Kind: sandbox.Bind, Target: inside, Source: folder}, {Target: p.managed, Optional: true}}
	if err := errors.Join(v.copySettings(), v.copyMixed(), v.syncLogins(), v.share(inside)); err != nil {
		_ = root.Close()
		return nil, fmt.Errorf("cannot carry the state of %s into the task: %w", p.Name, err)
	}
	for _, entry := range p.set {
		v.Env = append(v.Env, strings.Replace(entry, "~", inside, 1))
	}
	v.findEndpoints()
	stop := make(chan struct{})
	var syncing sync.WaitGroup
	syncing.Go(func() { v.keepSyncing(stop) })
	v.stop = sync.OnceFunc(func() { close(stop); syncing.Wait() })
	return v, nil
}

// settingNames lists the settings files in a state folder, or in its copy.
func (p *Profile) settingNames(folder fs.FS, isFolder func(name string, entry fs.DirEntry) bool) []string {
	var names []string
	var visit func(name string, entry fs.DirEntry)
	visit = func(name string, entry fs.DirEntry) {
		if slices.Contains(p.generated, name) || path.Base(name) == ".git" || strings.Count(name, "/") > 16 {
			return
		}
		if !isFolder(name, entry) {
			names = append(names, name)
			return
		}
		below, _ := fs.ReadDir(folder, name)
		for _, entry := range below {
			visit(path.Join(name, entry.Name()), entry)
		}
	}
	top, _ := fs.ReadDir(folder, ".")
	for _, entry := range top {
		if name := entry.Name(); p.isSetting(name) {
			visit(name, entry)
		}
	}
	return names
}

// isSetting reports whether a name at the top of the state folder holds settings.
func (p *Profile) isSetting(name string) bool {
	return name == p.instructions || name == p.override || isScript(name) || slices.ContainsFunc(p.settings, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
}

// isScript finds what a setting may start, such as a status line.
func isScript(name string) bool {
	return slices.Contains([]string{".sh", ".py", ".js"}, path.Ext(name))
}

func (v *Visit) copySettings() error {
	linkedFoldersToo := func(name string, _ fs.DirEntry) bool {
		info, err := os.Stat(v.state.path(name))
		return err == nil && info.IsDir()
	}
	shown := map[string]file{}
	for _, name := range v.profile.settingNames(os.DirFS(v.state.Folder), linkedFoldersToo) {
		// What cannot be read is not shown, and so cannot be changed either.
		if f, err := v.state.setting(name); err == nil && f.Mode != 0 {
			v.settings[name], shown[name] = f, masked(f)
		}
	}
	told := v.told()
	shown[told] = file{Content: slices.Concat(shown[told].Content, []byte(notice)), Mode: cmp.Or(shown[told].Mode, 0o600)}
	for name, f := range shown {
		if err := errors.Join(v.copy.MkdirAll(path.Dir(name), 0o700), v.copy.WriteFile(name, f.Content, f.Mode)); err != nil {
			return err
		}
	}
	return nil
}

// told names the file that gets the notice: the one that the agent reads.
func (v *Visit) told() string {
	if len(bytes.TrimSpace(v.settings[v.profile.override].Content)) > 0 {
		return v.profile.override
	}
	return v.profile.instructions
}

func (v *Visit) copyMixed() error {
	if v.state.Mixed == "" {
		return nil
	}
	f, err := readFile(os.OpenFile, v.state.Mixed)
	if err != nil {
		return err
	}
	values, settings, err := v.state.split(f.Content)
	if v.values = values; err != nil || len(values)+len(settings) == 0 {
		return err
	}
	v.settings[v.profile.mixed] = settings.file()
	_, shown, err := v.state.split(masked(settings.file()).Content)
	if err != nil {
		return err
	}
	return v.copy.WriteFile(v.profile.mixed, join(values, shown).file().Content, 0o600)
}

// share mounts what the task has in common with the host.
func (v *Visit) share(inside string) error {
	mount := func(kind sandbox.Kind, name string) {
		v.Spec.Mounts = append(v.Spec.Mounts, sandbox.Mount{
			Kind: kind, Target: filepath.Join(inside, name), Source: v.state.path(name), Optional: kind == sandbox.ReadOnly,
		})
	}
	project, known := projectName(v.state.Project)
	if !known {
		project = ""
	}
	for _, name := range v.profile.conversations {
		name = strings.Replace(name, "*", project, 1)
		if err := ensure(v.state.path(name), strings.HasSuffix(name, "/")); err != nil {
			return err
		}
		mount(sandbox.Bind, name)
	}
	for _, name := range v.profile.installed {
		mount(sandbox.ReadOnly, name)
	}
	for _, name := range v.profile.dropped {
		mount(sandbox.Memory, name)
	}
	return nil
}

func ensure(path string, folder bool) error {
	if folder {
		return os.MkdirAll(path, 0o700)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	made, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	return made.Close()
}

// findEndpoints adds the model endpoints, and the variables with their keys,
// that the user's own environment and settings name.
func (v *Visit) findEndpoints() {
	for _, entry := range sandbox.Environment(v.Variables) {
		name, value, _ := strings.Cut(entry, "=")
		if (strings.HasSuffix(name, "_BASE_URL") || strings.HasSuffix(name, "_ENDPOINT")) && value != "" {
			v.Hosts = append(v.Hosts, value)
		}
	}
	setting := regexp.MustCompile(`(?m)(?:"ANTHROPIC_BASE_URL"\s*:|^\s*(?:openai_|chatgpt_)?base_url\s*=)\s*["'](https?://[^"']+)|^\s*env_key\s*=\s*["'](\w+)`)
	for _, name := range slices.Sorted(maps.Keys(v.settings)) {
		if name != "settings.json" && !strings.HasSuffix(name, "config.toml") || strings.Contains(name, "/") {
			continue
		}
		for _, match := range setting.FindAllStringSubmatch(string(bytes.TrimPrefix(v.settings[name].Content, []byte("\ufeff"))), -1) {
			if match[1] != "" {
				v.Hosts = append(v.Hosts, match[1])
			} else {
				v.Variables = append(v.Variables, match[2])
			}
		}
	}
}

// Leave keeps the login and the state, and returns the changes to settings, or
// nil. Nothing may run in the task any more. Beside an error it returns what it
// could read.
func (v *Visit) Leave() (*Changes, error) {
	v.stop()
	now, err := v.readSettings()
	changes := &Changes{Version: changesVersion, State: v.state}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if before := v.settings[name]; !now[name].equal(masked(before)) {
			changes.Edits = append(changes.Edits, edit{Name: name, Base: digest(before), Old: masked(before), New: now[name]})
		}
	}
	if len(changes.Edits) == 0 {
		changes = nil
	}
	return changes, errors.Join(err, v.syncLogins())
}

// readSettings returns the settings in the copy, with those that are gone.
func (v *Visit) readSettings() (now map[string]file, problems error) {
	now = map[string]file{}
	names := v.profile.settingNames(v.copy.FS(), func(_ string, entry fs.DirEntry) bool { return entry.IsDir() })
	for _, name := range slices.AppendSeq(append(names, v.profile.mixed), maps.Keys(v.settings)) {
		if _, done := now[name]; done || name == "" {
			continue
		}
		f, err := readFile(v.copy.OpenFile, name)
		if err == nil && name == v.profile.mixed {
			f, err = v.keepMixed(f)
		}
		if name == v.told() {
			if f.Content = bytes.Replace(f.Content, []byte(notice), nil, 1); len(f.Content) == 0 && v.settings[name].Mode == 0 {
				f = file{}
			}
		}
		if err != nil {
			f, problems = masked(v.settings[name]), errors.Join(problems, fmt.Errorf("%s is left as it was: %w", name, err))
		}
		now[name] = f
	}
	return now, problems
}

// keepMixed keeps the state in the mixed file, and returns its settings.
func (v *Visit) keepMixed(f file) (file, error) {
	values, settings, err := v.state.split(f.Content)
	if err != nil {
		return file{}, err
	}
	return settings.file(), v.state.keepState(v.values, values)
}

// Close lets go of the copy.
func (v *Visit) Close() {
	v.stop()
	_ = v.copy.Close()
}
