package main

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// testedTools gives docs/tools.md its rows. No tool gets one without a test that runs it in a task.
var testedTools = []struct {
	tool, works string
	test        func(*testing.T)
}{
	{"Node and npm", "A project installs, builds and tests.", TestANodeProjectInstallsBuildsAndTests},
	{"Python and pip", "A project installs, builds and tests, in a virtual environment.", TestAPythonProjectInstallsBuildsAndTests},
	{"Go", "A project installs, builds and tests. The next task finds it built.", TestAGoProjectInstallsBuildsAndTests},
	{"Rust and cargo", "A project installs, builds and tests.", TestARustProjectInstallsBuildsAndTests},
	{"Java and Maven", "A project installs, builds and tests.", TestAMavenProjectInstallsBuildsAndTests},
	{"pnpm", "It goes on inside from an install outside, and the other way round.", TestPnpmWorksInsideAndOutsideInTurn},
	{"mise", "It picks the same versions as outside.", TestMisePicksTheSameVersionInside},
	{"curl, wget, Python's and Node's clients", "They read over HTTP and HTTPS, and show why a write waits.", TestClientsWorkThroughTheOutboxUnchanged},
	{"Node's HTTP/2 and WebSocket clients", "They read over HTTP/2, and open a connection once you have allowed that.", TestNodeSpeaksHTTP2AndOpensAnAllowedWebSocket},
	{"Chromium and Playwright", "They open HTTPS pages and the task's own server.", TestPlaywrightDrivesChromium},
	{"psql", "It reaches PostgreSQL's socket, once you have allowed that.", TestPsqlReachesAnAllowedSocket},
	{"husky", "Hooks run, with your `init.sh`.", TestAHuskyHookRunsInside},
	{"pre-commit", "Hooks run, from your cache.", TestPreCommitRunsFromTheUsersCache},
	{"git-crypt", "What a pull brings is applied.", TestAPullOfWhatGitCryptHidesIsApplied},
	{"GnuPG", "Commits are signed outside, with `commit.gpgSign` or with `-S`.", TestCommitsAreSignedWithGPGFromOutside},
	{"git over SSH", "It pulls and pushes with no key inside.", TestAnSSHRemoteWorksWithNoKeyInside},
	{"gh", "It opens a pull request, also where git uses a mirror or an SSH alias.", TestGhFindsTheForgeBehindAMirrorOrAnAlias},
	{"Claude Code, Codex, Gemini CLI, opencode", "They edit and push, and hear of a hold and of a refused port.", TestRealAgentsEditPushAndMeetAHold},
	{"Claude Code with an MCP server", "Read-only tools pass and others are held, with the logins left outside.", TestARealAgentCallsToolsWithALoginThatItNeverSees},
}

const toolsPage = `# Tools in a task

Each row is made from a test that runs the real program in a task. Registries, forges and models are servers on loopback there.

| Tool | What works | Test |
|---|---|---|
%s
Another program works if it follows ~HTTPS_PROXY~, and trusts ~SSL_CERT_FILE~ or the system's list of roots. When the sandbox
keeps something from it, [escrow says so](running.md#when-something-is-missing).

## What differs from outside

- **Java** gets the proxy and its roots from ~JAVA_TOOL_OPTIONS~, and so prints a line about that variable on standard error.
- **Maven and Gradle with several repositories** ask each in turn. A look-up [counts](network.md#what-a-read-may-tell) only if none of them has the artifact.
- **mise** gets the tools of your own settings, and not their variables or tasks.
- **git-crypt** works because the task has its key, and can read all that it hides.
- **gRPC** calls are writes, so [each method is held](network.md#grpc-and-websockets) until you have it remembered.
- **Chromium** cannot update itself, sign in or sync.
- **Docker and Podman** do not work: whoever can start a container has the whole machine. Start containers outside, and
  allow their ports.
`

func toolsTable() string {
	var rows strings.Builder
	for _, row := range testedTools {
		name := runtime.FuncForPC(reflect.ValueOf(row.test).Pointer()).Name()
		fmt.Fprintf(&rows, "| %s | %s | `%s` |\n", row.tool, row.works, name[strings.LastIndex(name, ".")+1:])
	}
	return fmt.Sprintf(strings.ReplaceAll(toolsPage, "~", "`"), &rows)
}
