package profile

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"strings"
	"time"
)

// isOtherLogin tells the keys under which Claude Code keeps the secrets of MCP
// servers and plugins, in the file that holds its own. They stay outside.
func isOtherLogin(key string) bool { return strings.HasPrefix(key, "mcp") || key == "pluginSecrets" }

// syncEvery is how soon a new token reaches the other side. A refresh ends the
// old token, so an agent that still has that one would be signed out.
const syncEvery = 250 * time.Millisecond

// syncLogins makes each login the same on both sides. The side that changed wins.
func (v *Visit) syncLogins() (err error) {
	for _, name := range v.profile.logins {
		err = errors.Join(err, v.syncLogin(name))
	}
	return err
}

func (v *Visit) syncLogin(name string) error {
	real, err := readFile(os.OpenFile, v.state.path(name))
	if err != nil {
		return err
	}
	inside, err := readFile(v.copy.OpenFile, name)
	if err != nil {
		return err
	}
	shown, last := withOtherLogins(real, file{}), v.logins[name]
	switch {
	case !inside.equal(last) && isWhole(name, inside):
		inside.Mode = 0o600
		if err := replace(v.state.path(name), withOtherLogins(inside, real)); err != nil {
			return err
		}
		v.logins[name] = inside
	case inside.equal(last) && !shown.equal(withOtherLogins(last, file{})) && isWhole(name, shown):
		next := ".git-escrow-" + rand.Text()
		if err := errors.Join(v.copy.WriteFile(next, shown.Content, shown.Mode), v.copy.Rename(next, name)); err != nil {
			return err
		}
		v.logins[name] = shown
	}
	return nil
}

// isWhole tells a login from a file that is being written in place.
func isWhole(name string, f file) bool {
	return len(f.Content) > 0 && (name == "installation_id" || json.Valid(f.Content))
}

// withOtherLogins returns f with the other services' tokens that from has.
func withOtherLogins(f, from file) file {
	var values, others map[string]json.RawMessage
	_ = json.Unmarshal(from.Content, &others)
	if json.Unmarshal(f.Content, &values) != nil || values == nil {
		return f
	}
	before := len(values)
	maps.DeleteFunc(values, func(key string, _ json.RawMessage) bool { return isOtherLogin(key) })
	maps.DeleteFunc(others, func(key string, _ json.RawMessage) bool { return !isOtherLogin(key) })
	if len(values) == before && len(others) == 0 {
		return f
	}
	maps.Copy(values, others)
	f.Content, _ = json.Marshal(values) // what was decoded can be encoded
	return f
}

// keepSyncing syncs until stop is closed.
func (v *Visit) keepSyncing(stop <-chan struct{}) {
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			_ = v.syncLogins() // the last sync reports what still fails then
		}
	}
}
