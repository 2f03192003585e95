package profile

import (
	"maps"
	"os"
	"reflect"
	"slices"

	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/task/sandbox"
)

const (
	reposKey     = "githubRepoPaths"       // lists the user's other checkouts
	accountKey   = "oauthAccount"          // goes with the login
	decisionsKey = "customApiKeyResponses" // lists the ends of the keys that the user approved or rejected
)

// A mixedView is how a task has the mixed file.
type mixedView struct {
	values entries           // the state, as it was shown
	hidden entries           // the settings of other projects, masked
	tails  map[string]string // the end of each key, to that of its stand-in
}

// sees reports whether a task is shown an entry. Trust is inherited from the folders above.
func (c *folderCopy) sees(k key) bool {
	return k.project == "" && k.name != reposKey || c.task.owns(k.project) || k.name == trustKey && sandbox.Within(c.task.Root, k.project)
}

// showMixed returns the mixed file without other projects and without secrets.
func (c *folderCopy) showMixed(keys *keys) (file, error) {
	real, err := readFile(os.OpenFile, c.state.Mixed)
	if err != nil {
		return file{}, err
	}
	values, settings, err := c.state.split(real.Content)
	if err != nil {
		return file{}, err
	}
	c.settings[c.Mixed] = settings.file()
	changes, err := keys.fromFile(c.Models, c.state, c.Mixed, real.Content)
	if err != nil {
		return file{}, err
	}
	maps.DeleteFunc(values, func(k key, value any) bool {
		_, isText := value.(string)
		return !c.sees(k) || isText && standin.NamesSecret(k.name)
	})
	changes = slices.DeleteFunc(changes, func(change change) bool {
		if len(change.field) == 1 { // a key among the state
			values[key{name: change.field[0]}] = change.shown
		}
		return len(change.field) == 1
	})
	_, hidden, err := c.state.split(masked(settings.file()).Content)
	if err != nil {
		return file{}, err
	}
	shown, err := c.swapIn(c.Mixed, settings.file(), append(changes, c.fromServers(keys, c.Mixed, real.Content)...))
	if err == nil {
		_, settings, err = c.state.split(shown.Content)
	}
	c.mixed = mixedView{values: values, hidden: hidden, tails: keys.tails}
	maps.DeleteFunc(settings, func(k key, _ any) bool { return !c.sees(k) })
	maps.DeleteFunc(c.mixed.hidden, func(k key, _ any) bool { return c.sees(k) })
	if decisions, made := values[key{name: decisionsKey}]; made {
		values[key{name: decisionsKey}] = c.mixed.decisions(nil, decisions)
	}
	return join(values, settings).file(), err
}

// decisions adds to the lists in known what the lists in more say of the task's
// keys, by the ends of their stand-ins. It passes on the end of no real key.
func (m mixedView) decisions(known, more any) map[string]any {
	lists, _ := known.(map[string]any)
	others, _ := more.(map[string]any)
	all := map[string]any{}
	for _, verdict := range []string{"approved", "rejected"} {
		list, _ := lists[verdict].([]any)
		listed, _ := others[verdict].([]any)
		for _, real := range slices.Sorted(maps.Keys(m.tails)) {
			has := func(list []any, end string) bool {
				return slices.ContainsFunc(list, func(entry any) bool { text, _ := entry.(string); return text == end })
			}
			if (has(listed, real) || has(listed, m.tails[real])) && !has(list, m.tails[real]) {
				list = append(list, m.tails[real])
			}
		}
		all[verdict] = append([]any{}, list...)
	}
	return all
}

// keepMixed keeps the state in the mixed file, and returns its settings. The
// task cannot change the login, or the state of another project.
func (c *folderCopy) keepMixed(f file) (file, error) {
	values, settings, err := c.state.split(f.Content)
	if err != nil {
		return file{}, err
	}
	decisions := values[key{name: decisionsKey}]
	theirs := func(k key, _ any) bool {
		return k.project != "" && !c.task.owns(k.project) || standin.NamesSecret(k.name) || slices.Contains([]string{reposKey, accountKey, decisionsKey}, k.name)
	}
	before := maps.Clone(c.mixed.values)
	maps.DeleteFunc(before, theirs)
	maps.DeleteFunc(values, theirs)
	err = c.state.keepState(before, values)
	if shown := c.mixed.values[key{name: decisionsKey}]; err == nil && !reflect.DeepEqual(c.mixed.decisions(nil, shown), c.mixed.decisions(nil, decisions)) {
		err = c.state.updateMixed(func(values, settings entries) (entries, entries) {
			values[key{name: decisionsKey}] = c.mixed.decisions(values[key{name: decisionsKey}], decisions)
			return values, settings
		})
	}
	return join(c.mixed.hidden, settings).file(), err
}
