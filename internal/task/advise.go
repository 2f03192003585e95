package task

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/task/advice"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
	"example.com/git-escrow/internal/text"
)

const (
	adviceFolder = ownFolder + "/advice"
	untoldFile   = "untold" // is there while the agent has lines to hear
	shellHook    = ownFolder + "/advise.sh"

	// What escrow says tells a task a little of the host. These bound it.
	mostLines, mostPortLooks, mostCommandLooks = 20, 200, 200
)

// shellHookScript adds escrow's lines to the output of a command that an agent
// gives its shell. The shells that such a command starts are left as they are.
const shellHookScript = `if [ "${ESCROW_AGENT_PID:-$PPID}" = "$PPID" ] && [ -n "${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-}" ]; then
	export ESCROW_AGENT_PID=$PPID
	trap 'set -- $?; if [ $1 != 0 ] || [ -e ` + adviceFolder + "/" + untoldFile + ` ]; then
		` + ownProgram + ` __advise $1 "${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-}" || :
	fi' EXIT
fi
`

// An adviser tells the person and the agent, once each, what the sandbox has kept from the task.
type adviser struct {
	say      func(string, ...any)
	folder   string // is adviceFolder inside
	sandbox  advice.Sandbox
	refusals *sandbox.Refusals
	searched sync.Once

	mutex    sync.Mutex
	lines    []string
	told     int // how many of them the agent has had
	commands int
}

// advise sets up the adviser. It must come before the sandbox is built.
func (c *confinement) advise() error {
	a := &adviser{say: c.Say, folder: filepath.Join(c.scratch, "advice")}
	looks, looked := 0, map[int]time.Time{}
	a.refusals = c.Box.WatchRefusals(func(port int) {
		if looks == mostPortLooks || time.Since(looked[port]) < 2*time.Second {
			return
		}
		looks, looked[port] = looks+1, time.Now()
		if sandbox.HostListens(port) && !c.crossings.publishes(port) && !c.Box.Listens(port) {
			a.tell(advice.Port(port))
		}
	})
	c.atEnd(a.refusals.Close)
	c.adviser = a
	c.inside.Mounts = append(c.inside.Mounts, sandbox.Mount{Target: adviceFolder, Source: a.folder})
	if c.Profile != nil && !slices.ContainsFunc(c.inside.env, func(entry string) bool { return strings.HasPrefix(entry, "BASH_ENV=") }) {
		c.inside.env = append(c.inside.env, "BASH_ENV="+shellHook)
		// Bash reads .bashrc in the place of BASH_ENV if its input is a socket.
		for _, path := range []string{shellHook, filepath.Join(userHome(), ".bashrc"), filepath.Join(userHome(), ".zshenv")} {
			c.inside.Files = append(c.inside.Files, sandbox.File{Path: path, Content: []byte(shellHookScript)})
		}
	}
	return os.Mkdir(a.folder, 0o755)
}

// asAdvice describes a view of the run's.
func (r *run) asAdvice(v view) advice.Sandbox {
	env := slices.Clone(v.env)
	for _, credential := range r.Boundary.Settings().Credentials {
		env = append(env, credential.Env+"=")
	}
	for _, name := range toolenv.Movers() {
		env = append(env, name+"=")
	}
	return advice.Sandbox{
		Checkout: r.Checkout.Checkout, Home: userHome(), Env: env,
		Shows: func(path string) bool {
			return sandbox.Within(path, r.Checkout.Root) || sandbox.Within(path, r.Checkout.CommonDir) ||
				slices.ContainsFunc(v.Mounts, func(m sandbox.Mount) bool {
					return sandbox.Within(m.Target, path) || m.Kind != sandbox.Memory && sandbox.Within(path, m.Target)
				}) ||
				slices.ContainsFunc(v.Files, func(f sandbox.File) bool {
					return sandbox.Within(f.Path, path) || f.Link != "" && sandbox.Within(path, f.Path)
				})
		},
		MayShow: func(path string) bool {
			real := resolved(path)
			return !r.hides(path) && !lineage.IsSuspect(filepath.Base(real)) &&
				!sandbox.Within(r.Checkout.Root, real) && !sandbox.Within(resolved(userHome()), real) &&
				!slices.ContainsFunc([]string{"/proc", "/dev", "/sys"}, func(dir string) bool { return sandbox.Within(path, dir) })
		},
	}
}

// adviseAtStart speaks of what the task is known to lack. The sandbox is built by then.
func (c *confinement) adviseAtStart() {
	described := c.asAdvice(c.inside)
	named, lines := described.Siblings(c.workspace.List)
	planned := described.Shows
	described.Shows = func(path string) bool {
		if planned(path) || slices.ContainsFunc(named, func(dir string) bool { return sandbox.Within(path, dir) }) { // or spoken of
			return true
		}
		there, err := c.Box.Open(path) // the task may have made its own
		if err == nil {
			_ = there.Close()
		}
		return !errors.Is(err, fs.ErrNotExist)
	}
	c.adviser.sandbox = described
	c.adviser.tell(append(lines, advice.Settings(c.withheld)...)...)
}

func (a *adviser) tell(lines ...string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, line := range lines {
		// Two lines with one remedy are about one thing.
		line = text.Line(line)
		remedy := line[strings.LastIndex(line, ": ")+1:]
		if len(a.lines) < mostLines && !slices.ContainsFunc(a.lines, func(said string) bool { return strings.HasSuffix(said, remedy) }) {
			a.lines = append(a.lines, line)
			a.say("%s", line)
			_ = os.WriteFile(filepath.Join(a.folder, untoldFile), nil, 0o644)
		}
	}
}

// An Ending is how a command in the task has ended.
type Ending struct {
	Command, Dir string
	Failed       bool
}

// after speaks of what may have made a command fail.
func (a *adviser) after(ctx context.Context, e Ending) {
	if a.refusals.CatchUp(); !e.Failed {
		return
	}
	a.mutex.Lock()
	a.commands++
	looks := a.commands <= mostCommandLooks
	if a.mutex.Unlock(); looks {
		a.tell(a.sandbox.Command(e.Command, e.Dir)...)
	}
	a.searched.Do(func() { a.tell(a.sandbox.NamedVariables(ctx)...) })
}

// untold answers an agent's shell with the lines that the agent has not had.
func (a *adviser) untold(request *http.Request) (any, error) {
	var e Ending
	if err := json.NewDecoder(request.Body).Decode(&e); err != nil {
		return nil, errors.New("the question is not JSON of the right form")
	}
	a.after(request.Context(), e)
	a.mutex.Lock()
	defer a.mutex.Unlock()
	lines := a.lines[a.told:]
	a.told = len(a.lines)
	_ = os.Remove(filepath.Join(a.folder, untoldFile))
	return lines, nil
}

// all answers with every line so far.
func (a *adviser) all(*http.Request) (any, error) {
	a.refusals.CatchUp()
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.lines, nil
}
