package sandbox

import (
	"fmt"
	"os"
	"strings"
)

// HostListens reports whether a program on the host listens on a TCP port. It connects to nothing.
func HostListens(port int) bool { return listens("self", port) }

// listens looks in the network of a process.
func listens(process string, port int) bool {
	const listening = "0A"
	for _, name := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile("/proc/" + process + "/net/" + name)
		for line := range strings.Lines(string(table)) {
			if row := strings.Fields(line); len(row) > 3 && row[3] == listening && strings.HasSuffix(row[1], fmt.Sprintf(":%04X", port)) {
				return true
			}
		}
	}
	return false
}
