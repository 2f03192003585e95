// Package advice finds out when the sandbox is why something does not work, and
// words the cause with the command that allows it. It allows nothing itself.
package advice

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies/data"
)

// mostOfAKind bounds the lines that guess at a cause.
const mostOfAKind = 3

// A Sandbox is what advice needs to know of one.
type Sandbox struct {
	Checkout *git.Checkout
	Home     string
	Env      []string               // what is set inside, and the names that escrow stands in for
	Shows    func(path string) bool // whether something of the host's is inside
	MayShow  func(path string) bool // whether escrow would suggest that
}

func remedy(flag, value string) string {
	return fmt.Sprintf("git escrow allow --%s %s", flag, text.ShellWord(value))
}

// Port is the line for a port that something listens on outside.
func Port(port int) string {
	if slices.Contains(data.Of("withheld", "engine-port"), strconv.Itoa(port)) {
		return fmt.Sprintf("port %d %s", port, givesMachine)
	}
	return fmt.Sprintf("port %d of this machine is not in the sandbox; to let it in, run outside: %s", port, remedy("host-port", strconv.Itoa(port)))
}

// Settings has a line for each file of a tool's settings that is left out.
func Settings(paths []string) (lines []string) {
	for _, path := range paths {
		lines = append(lines, fmt.Sprintf("%q is not in the sandbox, since it holds a secret or cannot be read; to show it as it is, run outside: %s", path, remedy("read", path)))
	}
	return lines
}

// NamedPorts has a line for each port that the checkout's files name, that is in use outside and not let in.
func (s Sandbox) NamedPorts(ctx context.Context, g config.Grants) (lines []string) {
	ports := map[int]string{}
	for address, file := range s.mentions(ctx, `(localhost|127\.0\.0\.1):[0-9]{2,5}`) {
		_, number, _ := strings.Cut(address, ":")
		port, _ := strconv.Atoi(number)
		ports[port] = max(ports[port], file)
	}
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		published := slices.ContainsFunc(g.Publish, func(p config.Published) bool { return p.Task == port })
		if !published && !slices.Contains(g.HostPorts, port) && sandbox.HostListens(port) {
			lines = append(lines, fmt.Sprintf("%q names localhost:%d, and %s", ports[port], port, Port(port)))
		}
	}
	return lines
}

// mentions searches the files that programs read, and gives up on a very large checkout.
func (s Sandbox) mentions(ctx context.Context, pattern string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	found, _ := s.Checkout.Mentions(ctx, pattern, "*.md", "*.rst", "*.lock", ".github", ".gitea", ".forgejo", ".gitlab-ci.yml", "vendor")
	return found
}

var variableName = match.Regexp(`^[A-Z][A-Z0-9_]{2,}$`)

// withheld lists the user's variables that are not inside, and that a task might miss.
func (s Sandbox) withheld() (names []string) {
	session := data.Of("withheld", "session")
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		inside := slices.ContainsFunc(s.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		if !inside && value != "" && variableName().MatchString(name) && !match.AnyGlob(session, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// NamedVariables has a line for each of the first withheld variables that the checkout's files name.
func (s Sandbox) NamedVariables(ctx context.Context) (lines []string) {
	names := s.withheld()
	if len(names) == 0 {
		return nil
	}
	found := s.mentions(ctx, strings.Join(names, "|"))
	for _, name := range names {
		if file := found[name]; file != "" && len(lines) < mostOfAKind {
			lines = append(lines, variable(name, strconv.Quote(file)))
		}
	}
	return lines
}

func variable(name, namedBy string) string {
	line := fmt.Sprintf("%s is set outside and not in the sandbox, and %s names it; ", name, namedBy)
	if match.Part(name, "TOKEN SECRET PASS _KEY CREDENTIAL") || len(secrets.Scan([]byte(name+"="+os.Getenv(name)))) > 0 {
		line += fmt.Sprintf("it looks like a secret, which \"git escrow credential add --env %s HOST\" adds to requests and keeps outside; to hand it over", name)
	} else {
		line += "to let it in"
	}
	return line + " from the next task on, run outside: " + remedy("env", name)
}

var commandWord = match.Regexp(`[\pL\pN_.~/+@-]+`)

// Command has a line for each of the first withheld variables and absent paths
// that a command names. Its relative paths start at dir.
func (s Sandbox) Command(command, dir string) (lines []string) {
	withheld := s.withheld()
	command = strings.NewReplacer("${HOME}", "~", "$HOME", "~").Replace(command)
	for _, word := range commandWord().FindAllString(command, 1000) {
		line := ""
		if slices.Contains(withheld, word) && !strings.Contains(command, word+"=") {
			line = variable(word, "the command")
		} else if below, is := strings.CutPrefix(word, "~/"); is {
			line = s.path(filepath.Join(s.Home, below))
		} else if filepath.IsAbs(word) && !strings.HasPrefix(word, "//") || strings.HasPrefix(word, "../") {
			line = s.path(git.AbsoluteURL(word, dir))
		}
		if line != "" && !slices.Contains(lines, line) && len(lines) < mostOfAKind {
			lines = append(lines, line)
		}
	}
	return lines
}

func (s Sandbox) path(path string) string {
	if path = filepath.Clean(path); s.Shows(path) || !s.MayShow(path) {
		return ""
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return ""
	case info.Mode().Type() == os.ModeSocket:
		return Socket(path)
	case !info.IsDir() && !info.Mode().IsRegular():
		return ""
	}
	return fmt.Sprintf("%q is not in the sandbox; to show it read-only from the next task on, run outside: %s", path, remedy("read", path))
}
