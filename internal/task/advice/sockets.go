package advice

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/policies/data"
)

const givesMachine = "stays outside, since whoever can start containers has the whole machine; " +
	"start them outside, and let the task reach their ports with \"git escrow allow --host-port PORT\""

// Barred returns why no grant lets a socket in, or nil.
func Barred(path string) error {
	real, _ := filepath.EvalSymlinks(path)
	is := func(kind string, places ...string) bool {
		return slices.ContainsFunc([]string{path, real}, func(name string) bool {
			return name != "" && (match.AnyGlob(data.Of("withheld", kind), name) || slices.Contains(places, name))
		})
	}
	switch {
	case is("gives-machine", present("engine")...):
		return fmt.Errorf("the socket %q %s", path, givesMachine)
	case is("gives-session"):
		return fmt.Errorf("the socket %q stays outside, since through it a task could run any command as you", path)
	case is("gives-keys", os.Getenv("SSH_AUTH_SOCK")):
		return fmt.Errorf("the socket %q stays outside, since through it a task could use your keys; escrow fetches, pushes and signs commits for it", path)
	}
	return nil
}

// Socket is the line for a socket of the host's that is not let in.
func Socket(path string) string {
	if err := Barred(path); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("the socket %q is not in the sandbox; to let it in, run outside: %s", path, remedy("socket", path))
}

// UsualSockets returns the well-known sockets that this machine has, by each path at which a client inside looks for one.
func UsualSockets() map[string]string {
	sockets := map[string]string{}
	for _, path := range present("server") {
		if filepath.Dir(path) != "/tmp" { // a task's own server may want that name
			sockets[path] = path
		}
	}
	for _, path := range slices.Backward(present("engine")) {
		sockets[path], sockets[data.Of("withheld", "engine")[0]] = path, path
	}
	return sockets
}

// present lists the sockets of a kind that there are.
func present(kind string) (paths []string) {
	for _, glob := range data.Of("withheld", kind) {
		if name, below, _ := strings.Cut(glob, "/"); name != "" {
			value := strings.TrimPrefix(os.Getenv(name[1:]), "unix://")
			if glob = filepath.Join(value, below); !filepath.IsAbs(value) {
				continue
			}
		}
		found, _ := filepath.Glob(glob)
		for _, path := range found {
			if info, err := os.Stat(path); err == nil && info.Mode().Type() == os.ModeSocket {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
