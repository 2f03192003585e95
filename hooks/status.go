package hooks

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"example.com/git-escrow/internal/text"
)

// probeAnswer is what a hook that is ready prints when it is run with --probe.
const probeAnswer = "git-escrow is ready"

// A Status says whether pushes to one place are judged.
type Status struct {
	Path    string
	Setup   Setup
	Fault   error  // nil if both hooks are in place and have just run
	InPlace bool   // git runs both hooks, whether or not they then work
	Trouble string // the last thing that went wrong with a push, if none has been judged since
}

// Status checks each repository of the target. It runs our hooks, and no others.
func (t *Target) Status(ctx context.Context) []Status {
	probed := map[string]error{}
	sites := t.repos
	central, _ := t.central()
	isCentral := t.centrallyHooked()
	if len(sites) == 0 {
		sites = t.gates()
	}
	var all []Status
	for _, s := range sites {
		gate := s
		if isCentral {
			gate = central
		}
		status := gate.check(ctx, probed)
		if isCentral && !s.shared {
			if err := s.checkHooksPath(ctx); err != nil {
				status.Fault, status.InPlace = err, false
			}
		}
		if e := journalIn(s.path).last(); e != nil {
			status.Trouble = fmt.Sprintf("at %s a push was %s: %s", e.Time.Format(time.DateTime+" MST"), e.Event, e.Reason)
		}
		status.Path = s.path
		all = append(all, status)
	}
	return all
}

// check examines a site. Scripts with the same text are run only once.
func (s site) check(ctx context.Context, probed map[string]error) Status {
	status := Status{Path: s.path, InPlace: true}
	for _, hook := range s.hooks {
		path := s.file(hook)
		setup, script, err := readScript(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = fmt.Errorf("it has no %s hook of escrow's", hook)
		case errors.Is(err, errForeign):
			err = fmt.Errorf("its %s hook is not escrow's", hook)
		case err != nil:
		case !runnable(path):
			err = fmt.Errorf("%s is not executable, so it is skipped", path)
		case !bytes.Equal(script, s.script(setup, hook)):
			err = fmt.Errorf("%s is not as it was installed for %s", path, s.forge)
		default:
			err = s.checkDispatcher(ctx, hook)
		}
		if status.Setup = setup; err != nil {
			status.Fault, status.InPlace = err, false
			continue
		}
		if _, done := probed[string(script)]; !done {
			probed[string(script)] = probe(ctx, path)
		}
		status.Fault = cmp.Or(status.Fault, probed[string(script)])
	}
	return status
}

// probe runs a hook with none of the caller's variables but PATH, as a forge does.
func probe(ctx context.Context, path string) error {
	cmd := exec.CommandContext(ctx, path, "--probe")
	cmd.Env, cmd.Dir = []string{"PATH=" + os.Getenv("PATH")}, filepath.Dir(path)
	said, err := cmd.CombinedOutput()
	first, _, _ := strings.Cut(strings.TrimPrefix(string(said), "escrow: "), "\n")
	switch {
	case err == nil && first == probeAnswer:
		return nil
	case first == "":
		return fmt.Errorf("%s does not run: %w", path, cmp.Or(err, errors.New("it gave no answer")))
	}
	return errors.New(text.Line(first))
}
