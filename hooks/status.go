package hooks

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/process/child"
	"example.com/git-escrow/internal/process/waiting"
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

	MirrorOf string   // the remote that it fetches from, if it is a pull mirror
	NoPushes bool     // it is a forge's pull mirror, which takes no push and has no hooks
	Arrivals Arrivals // what has come in without a push
	Unswept  error    // why that cannot be judged
}

// Status checks each repository of the target. It runs our hooks, and no others.
func (t *Target) Status(ctx context.Context) []Status {
	probed := map[string]error{}
	locations := t.repos
	central, _ := t.central()
	isCentral := t.centrallyHooked()
	if len(locations) == 0 {
		locations = t.activeLocations()
	}
	var all []Status
	for _, s := range locations {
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
		if status.Path = s.path; !s.shared {
			status.findMirror(ctx, s)
		}
		all = append(all, status)
	}
	return all
}

func (status *Status) findMirror(ctx context.Context, s location) {
	if url, mirrors, _ := originOf(ctx, s.path); mirrors {
		status.MirrorOf, status.NoPushes = git.RepoName(url), isGitea(s.forge)
	}
	if status.NoPushes && !status.InPlace {
		status.Fault = nil
	}
}

// Sweep fills in what has reached each repository without a push. Home serves
// for a mirror, which may have no hook to name its own.
func Sweep(ctx context.Context, home config.Home, statuses []Status) {
	opened := map[config.Home]*boundary.Boundary{}
	for i := range statuses {
		status := &statuses[i]
		home := cmp.Or(status.Setup.Home, home)
		if status.Fault != nil {
			continue
		}
		if opened[home] == nil {
			if _, status.Unswept = watchedInstalls(ctx, home); status.Unswept != nil || !isWatched(home, status.Path) {
				continue
			}
			if opened[home], status.Unswept = openExisting(ctx, home); status.Unswept != nil {
				continue
			}
			defer opened[home].Close()
		}
		if isWatched(home, status.Path) {
			status.Arrivals, status.Unswept = sweep(ctx, opened[home], status.Path)
		}
	}
}

// check examines a location. Scripts with the same text are run only once.
func (s location) check(ctx context.Context, probed map[string]error) Status {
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
	cmd := child.Command(ctx, path, "--probe")
	cmd.Env, cmd.Dir = []string{"PATH=" + os.Getenv("PATH")}, filepath.Dir(path)
	var said strings.Builder
	cmd.Stdout, cmd.Stderr = &said, &said
	defer waiting.For(ctx, path+" to answer")()
	err := cmd.Run()
	first, _, _ := strings.Cut(strings.TrimPrefix(said.String(), "escrow: "), "\n")
	switch {
	case err == nil && first == probeAnswer:
		return nil
	case first == "":
		return fmt.Errorf("%s does not run: %w", path, cmp.Or(err, errors.New("it gave no answer")))
	}
	return errors.New(text.Line(first))
}

// Audits reports whether the hooks refuse nothing.
func (s Status) Audits() bool { return s.Setup.Audit || config.AsksForAudit(s.Setup.Home) }

// Warnings names what the hooks of a target leave open.
func (t *Target) Warnings(home config.Home) (warnings []string) {
	if settings, err := config.Load(home); err == nil {
		if t.Forge != "bare" && len(settings.Approval.Approvers)+len(settings.Approval.Groups) == 0 {
			warnings = append(warnings, "nobody is listed as an approver, so the hooks' own key approves; add one with \"git escrow hook install --approver NAME=FILE\"")
		}
		if t.Forge != "bare" && len(settings.Forge.Agents) == 0 {
			warnings = append(warnings, "no user is listed as an agent, so all get the content rules alone; add one with \"git escrow hook install --agent NAME\"")
		}
		if settings.Forge.WarnsPeople() {
			warnings = append(warnings, "forge.people is \"warn\", so only agents are stopped")
		}
	}
	if t.needsServe() && !Served(home) {
		warnings = append(warnings, "keep \"git escrow serve\" running on this ESCROW_HOME: it hooks new repositories and forks")
	}
	tags := "tags need the forge's own protection too: its API makes and deletes them without running any hook"
	if t.Forge == "bare" || t.Forge == "gitolite" {
		tags = "if a forge has these repositories as well, " + tags
	}
	return append(warnings, tags)
}
