package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/process/child"
	"example.com/git-escrow/policies/data"
)

var (
	systemPaths = slices.Concat(data.Of("sandbox_paths", "system"), macPaths())
	usrLinks    = data.Of("sandbox_paths", "usr-link")
	etcNames    = data.Of("sandbox_paths", "etc")
)

func macPaths() []string {
	if runtime.GOOS != "darwin" {
		return nil
	}
	return data.Of("sandbox_paths", "macos")
}

// System returns the part of a sandbox that any program expects: the system's
// programs and libraries, a user with an empty home, and /tmp.
func System(user, home string) Spec {
	spec := Spec{Mounts: []Mount{{Kind: Memory, Target: "/tmp"}, {Kind: Memory, Target: "/var/tmp"}, {Kind: Memory, Target: home}}}
	paths := slices.Clone(systemPaths)
	for _, dir := range usrLinks {
		if link, err := os.Readlink(dir); err == nil {
			spec.Files = append(spec.Files, File{Path: dir, Link: link})
		} else {
			paths = append(paths, dir)
		}
	}
	entries, _ := os.ReadDir("/etc")
	for _, entry := range entries {
		if slices.ContainsFunc(etcNames, func(pattern string) bool { ok, _ := filepath.Match(pattern, entry.Name()); return ok }) {
			paths = append(paths, "/etc/"+entry.Name())
		}
	}
	for _, path := range paths {
		spec.Mounts = append(spec.Mounts, Mount{Target: path, Optional: path != "/usr"})
	}
	host, _ := os.Hostname()
	spec.Files = append(spec.Files,
		File{Path: "/var/run", Link: "/run"},
		File{Path: "/etc/passwd", Content: passwd(user, home)},
		File{Path: "/etc/group", Content: groups(user)},
		File{Path: "/etc/hosts", Content: fmt.Appendf(nil, "127.0.0.1 localhost %s\n::1 localhost\n", host)},
		File{Path: "/etc/nsswitch.conf", Content: []byte("passwd: files\ngroup: files\nhosts: files\n")},
	)
	return spec
}

var plain = strings.NewReplacer(":", "", "\n", "").Replace

// passwd lists the one user that there is inside, who on the host may be known
// only to a directory service.
func passwd(user, home string) []byte {
	shell := os.Getenv("SHELL")
	if shell == "" {
		shell = "/bin/sh"
	}
	return fmt.Appendf(nil, "%s:x:%d:%d:%[1]s:%[4]s:%[5]s\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
		plain(user), os.Geteuid(), os.Getegid(), plain(home), plain(shell))
}

// groups lists the host's, and the user's own if only a directory service knows that.
func groups(user string) []byte {
	file, _ := os.ReadFile("/etc/group")
	return withGroup(file, os.Getegid(), func() string {
		name, _ := child.Command(context.Background(), "id", "-gn").Output()
		return cmp.Or(strings.TrimSpace(string(name)), user)
	})
}

func withGroup(file []byte, id int, name func() string) []byte {
	for line := range strings.Lines(string(file)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == strconv.Itoa(id) {
			return file
		}
	}
	return append(fmt.Appendf(nil, "%s:x:%d:\n", plain(name()), id), file...)
}

// Add appends another part.
func (s *Spec) Add(part Spec) {
	s.Mounts = append(s.Mounts, part.Mounts...)
	s.Files = append(s.Files, part.Files...)
	s.Hide = append(s.Hide, part.Hide...)
	s.Ports, s.Sockets = append(s.Ports, part.Ports...), append(s.Sockets, part.Sockets...)
	s.Key = cmp.Or(s.Key, part.Key)
}

// InSystem reports whether [System] shows a path already.
func InSystem(path string) bool {
	within := func(dir string) bool { return Within(path, dir) }
	return slices.ContainsFunc(systemPaths, within) || slices.ContainsFunc(usrLinks, within) || within("/etc/alternatives")
}
