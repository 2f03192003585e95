package sandbox

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This is built on every system, so that its tests run everywhere.

//go:embed seatbelt.sb
var seatbeltBase string

const seatbeltProgram = "/usr/bin/sandbox-exec"

// seatbeltCommand returns the command that runs a program under macOS's Seatbelt. Paths
// are parameters, and never part of the profile's text, so that no name can add a rule.
func seatbeltCommand(a access, program string) []string {
	command := []string{seatbeltProgram}
	param := func(path string) string {
		name := fmt.Sprintf("P%d", len(command)/2)
		command = append(command, "-D", name+"="+path)
		return fmt.Sprintf("(param %q)", name)
	}
	var rules strings.Builder
	fmt.Fprintf(&rules, "(allow file-read* file-map-executable (literal %s))\n", param(program))
	for _, g := range a.Grants {
		tree := "(subpath " + param(g.Path) + ")"
		if g.Write {
			fmt.Fprintf(&rules, "(allow file-read* file-map-executable file-write* file-link %s)\n", tree)
			fmt.Fprintf(&rules, "(allow network-bind network-inbound network-outbound %s)\n", tree)
			continue
		}
		for _, path := range g.Except {
			tree += " (require-not (subpath " + param(path) + "))"
		}
		if g.Except != nil {
			tree = "(require-all " + tree + ")"
		}
		fmt.Fprintf(&rules, "(allow file-read* file-map-executable %s)\n", tree)
	}
	for _, path := range slices.Compact(slices.Sorted(maps.Values(a.Sockets))) {
		fmt.Fprintf(&rules, "(allow network-outbound (literal %s))\n", param(path))
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(a.Ports))) {
		fmt.Fprintf(&rules, "(allow network-outbound (remote tcp \"localhost:%d\"))\n", port)
	}
	return append(command, "-p", strings.Replace(seatbeltBase, "; GRANTS\n", rules.String(), 1), program)
}

// listsConnection reports whether the output of "lsof -Fn" has the end of a connection that goes from one address to another.
func listsConnection(output string, from, to fmt.Stringer) bool {
	return slices.Contains(strings.Split(output, "\n"), fmt.Sprintf("n%s->%s", from, to))
}
