package overlay

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/stored"
)

// The task's copy of a .env file has stand-ins. Everything else, from the workspace's
// record to a stage, describes the real content: a file is covered on its way
// in, and restored on its way out.

// largestDotenv is the size past which a file gets no stand-ins, and so labels the task that reads it.
const largestDotenv = 256 << 10

// dotenvs has, by path, the real content from which the task's copy of each was last made.
type dotenvs struct {
	file string

	mu    sync.Mutex
	real  map[string]standin.Dotenv
	shown map[string]standin.Shown
}

func readDotenvs(dir string) (*dotenvs, error) {
	d := &dotenvs{file: filepath.Join(dir, "dotenvs"), real: map[string]standin.Dotenv{}, shown: map[string]standin.Shown{}}
	content, err := os.ReadFile(d.file)
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	return d, errors.Join(err, gob.NewDecoder(bytes.NewReader(content)).Decode(&d.real))
}

func (d *dotenvs) get(name string) (real standin.Dotenv, covered bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	real, covered = d.real[name]
	return real, covered
}

// set is called before a copy gets the stand-ins, so that no crash leaves those with nothing to restore them from.
func (d *dotenvs) set(name string, real standin.Dotenv, shown standin.Shown) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	had := d.real[name]
	if d.real[name], d.shown[name] = real, shown; real.Real == "" {
		delete(d.real, name)
		delete(d.shown, name)
	}
	if now := d.real[name]; now.Real == had.Real && now.Path == had.Path && slices.Equal(slices.Concat(now.LetIn, now.Committed), slices.Concat(had.LetIn, had.Committed)) {
		return nil
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(d.real); err != nil {
		return err
	}
	return stored.Replace(d.file, encoded.Bytes(), true)
}

func (d *dotenvs) forget(name string) error { return d.set(name, standin.Dotenv{}, standin.Shown{}) }

// Secrets returns those that the task's files have stand-ins for. It is safe for concurrent use.
func (w *Workspace) Secrets() (all standin.Set) {
	w.dotenvs.mu.Lock()
	defer w.dotenvs.mu.Unlock()
	for _, shown := range w.dotenvs.shown {
		all = append(all, shown.Secrets...)
	}
	return all
}

// IsHarmless reports whether the task's copy of a .env file has no secret left that should label it.
func (w *Workspace) IsHarmless(name string) bool {
	w.dotenvs.mu.Lock()
	defer w.dotenvs.mu.Unlock()
	return w.dotenvs.shown[name].Harmless
}

// StandIn puts stand-ins in the task's copies of these .env files, and takes them out
// of any other. It returns the variables that have them. Call it before Mounts.
func (w *Workspace) StandIn(ctx context.Context, names []string) (variables []string, err error) {
	if len(names)+len(w.dotenvs.real) == 0 {
		return nil, nil
	}
	users, err := nofollow.Open(w.checkout.Root)
	if err != nil {
		return nil, err
	}
	defer users.Close()
	tasks, err := nofollow.Open(w.copy.Files())
	if err != nil {
		return nil, err
	}
	defer tasks.Close()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(names), maps.Keys(w.dotenvs.real))))) {
		if err := w.standIn(ctx, name, slices.Contains(names, name), users, tasks); err != nil {
			return nil, fmt.Errorf("cannot put stand-ins in %q: %w", name, err)
		}
		variables = append(variables, w.dotenvs.shown[name].Names...)
	}
	return slices.Compact(slices.Sorted(slices.Values(variables))), nil
}

func (w *Workspace) standIn(ctx context.Context, name string, wanted bool, users, tasks *nofollow.Folder) error {
	agreed, last := w.copy.Tree.Find(name), w.dotenvs.real[name]
	n := agreed.Node()
	if !n.Is(nofollow.File) || n.Size > largestDotenv {
		return w.dotenvs.forget(name)
	}
	var copied []byte
	now, _ := tasks.Look(name)
	if now.Is(nofollow.File) && now.Size <= 4*largestDotenv {
		copied, _ = tasks.Read(name, now.Size)
	}
	own, _ := users.Read(name, n.Size)
	versions := [][]byte{copied, own, []byte(last.Real)}
	found := slices.IndexFunc(versions, func(content []byte) bool { return nofollow.SumOf(content) == n.Sum })
	if found < 0 || !agreed.Untouched(now) { // it is an earlier run's work
		shown, left := last.Show(), standin.Dotenv{Real: string(copied), LetIn: last.LetIn}.Show()
		shown.Harmless = shown.Harmless && last.Real != "" && (copied != nil || now == nil) && left.Harmless && len(left.Secrets) == 0
		return w.dotenvs.set(name, last, shown)
	}
	real, shown := standin.Dotenv{}, standin.Shown{Content: string(versions[found])}
	if wanted {
		real, shown = w.cover(ctx, name, versions[found])
	}
	if err := w.dotenvs.set(name, real, shown); err != nil || shown.Content == string(copied) {
		return err
	}
	return w.copy.Disguise(name, []byte(shown.Content))
}

// cover works out what the task gets of a file. A secret that git has stays:
// the task could read it there, and its next commit would change the file.
func (w *Workspace) cover(ctx context.Context, name string, content []byte) (standin.Dotenv, standin.Shown) {
	real := standin.Dotenv{Path: filepath.Join(w.checkout.Root, name), Real: string(content)}
	if text.IsBinary(content) {
		return standin.Dotenv{}, standin.Shown{Content: real.Real}
	}
	real.Sort(w.LetIn, func() string {
		repo := w.copy.RepoOf(name)
		host, inRepo := w.copy.Host(repo), nofollow.Relative(name, repo.Path)
		objects := host.Repo().Objects(ctx)
		defer objects.Close()
		_, blob, err := objects.Read(":0:"+inRepo, 4*largestDotenv)
		if err == nil {
			if filters, _ := host.Filters(ctx, []string{inRepo}); filters[inRepo] != "" {
				return real.Real // git has it encrypted
			}
		}
		return string(bytes.ReplaceAll(blob, []byte("\n"), []byte("\r\n"))) + string(blob)
	})
	return real, real.Show()
}

// storeRestored is storeNew with the real values back in a file that had stand-ins.
func (g *stager) storeRestored(tree *nofollow.Folder, e entry) error {
	real, covered := g.dotenvs.get(string(e.Path))
	if !covered || !e.New.Is(nofollow.File) || e.New.Size > 4*largestDotenv {
		return g.storeNew(tree, e)
	}
	content, err := tree.Read(string(e.Path), e.New.Size)
	if err != nil {
		return err
	}
	// A file that has grown too large would reach the next task with its secrets.
	if restored := real.Restore(string(content)); len(restored) <= largestDotenv && !text.IsBinary([]byte(restored)) {
		content = []byte(restored)
	}
	e.New.Size, e.New.Sparse = int64(len(content)), false
	return g.data.store(e.New, func(w io.Writer) (string, error) { return nofollow.CopySummed(w, bytes.NewReader(content), e.New.Size) })
}

// noteLostSecrets lists the files from which the task has dropped a secret that it never saw.
func (g *stager) noteLostSecrets() error {
	for _, e := range g.stage.Areas[0].Entries {
		real, covered := g.dotenvs.get(string(e.Path))
		if !covered || !e.Old.Is(nofollow.File) {
			continue
		}
		var after []byte
		if e.New.Is(nofollow.File) && e.New.Size <= 8*largestDotenv {
			after = make([]byte, e.New.Size)
			if _, err := g.data.file.ReadAt(after, e.New.Offset); err != nil {
				return err
			}
		}
		before, known := g.startContent(string(e.Path))
		if !known {
			before = []byte(real.Real)
		}
		if lost := real.Lost(string(before), string(after)); len(lost) > 0 {
			if !slices.Contains(g.stage.Destroys, e.Path) {
				g.stage.Destroys = append(g.stage.Destroys, e.Path)
			}
			if !g.stage.isInterim() {
				g.note("the task's %s lacks the real value of %s: a stand-in turns back only in its own variable, and for its own host", e.Path, few(lost))
			}
		}
	}
	return nil
}

// coverArrival puts stand-ins in a file of the user's that is on its way into a live task.
func (d *delivery) coverArrival(a arrival) (undo func() error, err error) {
	name := string(a.Path)
	realBefore, shownBefore := d.dotenvs.real[name], d.dotenvs.shown[name] // only this goroutine writes them
	undo = func() error { return d.dotenvs.set(name, realBefore, shownBefore) }
	if !a.New.Is(nofollow.File) || a.New.Size > largestDotenv || !d.lineage.TakesStandIns(name) {
		return undo, d.dotenvs.forget(name)
	}
	content, err := d.incoming.Read(a.temp, a.New.Size)
	if err != nil {
		return undo, err
	}
	real, shown := d.cover(d.ctx, name, content)
	if err := errors.Join(d.dotenvs.set(name, real, shown), os.Remove(d.incoming.Path(a.temp))); err != nil {
		return undo, err
	}
	return undo, d.incoming.Create(a.temp, &nofollow.Node{Perm: a.New.Perm, Size: int64(len(shown.Content))}, bytes.NewReader([]byte(shown.Content)))
}
