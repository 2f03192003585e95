package profile

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/model"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
)

// saveEvery bounds how much of a conversation is lost if escrow is killed.
const saveEvery = time.Second

// A Task says where a task works.
type Task struct {
	Home    string // the user's, at the same path inside
	Root    string // the checkout's
	Main    string // that of the main work tree, which is Root unless that is a linked one
	Folder  string // where the command starts
	Scratch string // an empty folder that ends with the task
	// Workspace is where the task has Root, if the sandbox has no mounts. Else it is empty.
	Workspace string

	ModelHosts config.Places // the operator's
	Notes      []string      // what people have written about its earlier actions
}

// owns reports whether a folder is part of the task's project.
func (t Task) owns(folder string) bool {
	folder = filepath.Clean(folder)
	return sandbox.Within(folder, t.Root) || sandbox.Within(folder, t.Main)
}

// A Session is an agent's state as one task has it.
type Session struct {
	Spec    sandbox.Spec
	Env     []string // entries to add
	Access  model.Access
	Servers Servers

	door   *Door
	copies []*folderCopy
	stop   func()
}

// Enter prepares an agent's state for a task. Its conversations reach the host
// until Leave or Close.
func (d *Door) Enter(ctx context.Context, p *Profile, task Task) (*Session, error) {
	v := &Session{door: d, stop: func() {}}
	if err := v.setUp(ctx, p, task); err != nil {
		v.Close()
		return nil, fmt.Errorf("cannot carry the state of %s into the task: %w", p.Name, err)
	}
	stop := make(chan struct{})
	var saving sync.WaitGroup
	saving.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(saveEvery):
				for _, c := range v.copies {
					_ = c.logs.save() // Leave reports what still fails then
				}
			}
		}
	})
	v.stop = sync.OnceFunc(func() { close(stop); saving.Wait() })
	return v, nil
}

func (v *Session) setUp(ctx context.Context, p *Profile, task Task) error {
	keys, err := findKeys(p)
	if err != nil {
		return err
	}
	project := fmt.Sprintf("%.8x", sha256.Sum256([]byte(task.Main)))
	for _, name := range slices.Sorted(maps.Keys(p.Folders)) {
		c, err := newFolderCopy(p, name, task, filepath.Join(v.door.boundary.Home().State, "agents", project, name))
		if err != nil {
			return err
		}
		v.copies = append(v.copies, c)
		held, _, err := v.door.heldMemory(ctx, c)
		if err == nil {
			err = c.fill(keys, held)
		}
		if err != nil {
			return err
		}
		v.Spec.Add(c.spec)
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); matchesAny(p.Variables, name) && !standin.NamesSecret(name) {
			v.Env = append(v.Env, toolenv.WithoutLogins(entry))
		}
	}
	for _, entry := range p.Set {
		v.Env = toolenv.Override(v.Env, strings.Replace(entry, "=~/", "="+task.Home+"/", 1))
	}
	v.Env, v.Access = toolenv.Override(v.Env, keys.env...), keys.access(task.ModelHosts)
	v.Servers = keys.servers
	v.Access.Context = p.Context
	for _, m := range above(task.Root, p.Above) {
		if !slices.ContainsFunc(v.copies, func(c *folderCopy) bool { return sandbox.Within(m.Target, c.inside) }) {
			v.Spec.Mounts = append(v.Spec.Mounts, m)
		}
	}
	return v.showManaged(p)
}

// showManaged mounts the administrator's settings, with the profile's defaults under them.
func (v *Session) showManaged(p *Profile) error {
	entries, _ := os.ReadDir(p.Managed)
	for _, entry := range entries {
		if p.Defaults[entry.Name()] == nil {
			v.Spec.Mounts = append(v.Spec.Mounts, sandbox.Mount{Target: filepath.Join(p.Managed, entry.Name()), Optional: true})
		}
	}
	for name, defaults := range p.Defaults {
		all, path := standin.Fields(defaults), filepath.Join(p.Managed, name)
		if content, err := os.ReadFile(path); err == nil {
			theirs, err := standin.ParseFields(path, content)
			if err != nil {
				return err
			}
			addTo(all, theirs)
		}
		content, err := toml.Marshal(all)
		if err != nil {
			return err
		}
		v.Spec.Files = append(v.Spec.Files, sandbox.File{Path: path, Content: content})
	}
	return nil
}

// Leave keeps the conversations, and proposes the changes to settings and to
// memory. Nothing may run in the task any more. Lost names what could not be kept.
func (v *Session) Leave(ctx context.Context, actor facts.Actor, task, group string) (records []*ledger.Record, lost, err error) {
	v.stop()
	keep := func(record *ledger.Record, failure error) {
		if err = errors.Join(err, failure); record != nil {
			records = append(records, record)
		}
	}
	for _, c := range v.copies {
		now, problems := c.readBack()
		lost = errors.Join(lost, problems, c.logs.save())
		if changes := c.settingChanges(now); len(changes.Edits) > 0 {
			keep(v.door.propose(ctx, actor, task, group, "", changes))
		}
		keep(v.door.proposeMemory(ctx, actor, task, c, now))
	}
	return records, lost, err
}

// Close lets go of the copies.
func (v *Session) Close() {
	v.stop()
	for _, c := range v.copies {
		_ = c.root.Close()
	}
}
