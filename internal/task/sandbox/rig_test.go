package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func startBox(t *testing.T, backEnd string) *Box {
	t.Helper()
	box, err := start([]string{backEnd})
	if err == nil {
		t.Cleanup(box.Close)
		err = box.Ready()
	}
	if err != nil {
		t.Skipf("this machine does not offer %s: %v", backEnd, err)
	}
	return box
}

// newBox returns a built sandbox with namespaces, which holds the system and more.
func newBox(t *testing.T, more Spec) *Box {
	t.Helper()
	return built(t, startBox(t, Namespaces), more)
}

func built(t *testing.T, box *Box, more Spec) *Box {
	t.Helper()
	spec := System("dev", "/home/dev")
	spec.Add(more)
	if err := box.Build(spec); err != nil {
		t.Fatal(err)
	}
	return box
}

func shell(script string) Command {
	return Command{Args: []string{"sh", "-ec", "exec 2>&1\n" + script}, Env: []string{"PATH=/usr/bin:/bin", "LC_ALL=C"}, Dir: "/"}
}

// must runs a script that has to succeed, and returns its output.
func must(t *testing.T, box *Box, script string) string {
	t.Helper()
	var said strings.Builder
	c := shell(script)
	c.Stdout = &said
	if status, err := box.Run(t.Context(), c); status != 0 || err != nil {
		t.Fatalf("%s\nended with %d, %v:\n%s", script, status, err, &said)
	}
	return strings.TrimSpace(said.String())
}

// folder makes a folder with files whose content is their name.
func folder(t *testing.T, names ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "a, b: \\c")
	t.Cleanup(func() { _ = RemoveAll(dir) })
	check(t, os.Mkdir(dir, 0o755))
	for _, name := range names {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o750))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(name+"\n"), 0o644))
	}
	return dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func names(t *testing.T, dir string) (found []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

// eachBackEnd runs a test with a box of each that this system has. None is built yet.
func eachBackEnd(t *testing.T, test func(*testing.T, *Box)) {
	t.Helper()
	for _, name := range backEnds {
		t.Run(name, func(t *testing.T) { test(t, startBox(t, name)) })
	}
	olderKernel(t, test)
}
