package task

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
)

// cachesLast is how long a checkout's caches wait for its next task.
const cachesLast = 14 * 24 * time.Hour

// keptCaches is where what the checkout's tasks have cached lies between two of them.
func (r *run) keptCaches() string {
	return filepath.Join(r.Boundary.Home().State, "caches", fmt.Sprintf("%.13x", sha256.Sum256([]byte(r.Checkout.Root))))
}

// mountCaches moves the kept caches into the run's scratch folder. So no two tasks
// have them at once, and they are dropped unless keepCaches moves them back.
func (c *confinement) mountCaches(scratch string) error {
	kept := filepath.Join(scratch, "caches")
	if os.Rename(c.keptCaches(), kept) != nil {
		if err := os.Mkdir(kept, 0o700); err != nil {
			return err
		}
	}
	c.caches = &toolenv.Caches{Home: userHome(), Workspace: c.Checkout.Root, Kept: kept, Scratch: scratch, More: c.grants.Caches, Toolchains: c.base.toolchains, NoMounts: !c.Box.Mounts()}
	setup, err := c.caches.Setup()
	c.inside.add(setup)
	return err
}

// keepCaches leaves the caches for the checkout's next task, unless this one may have
// hidden a secret in them or has had its files denied. Nothing may run in the sandbox any more.
func (c *confinement) keepCaches(closing []*ledger.Record) {
	if c.caches == nil || slices.ContainsFunc(closing, func(r *ledger.Record) bool { return r.State == ledger.Denied }) {
		return
	}
	if labelled, err := c.tracker.Secret(); labelled || err != nil {
		return
	}
	for _, m := range c.mounts {
		if m.Kind == sandbox.Memory && m.Target == c.caches.Home && m.Source != "" {
			c.caches.Adopt(m.Source)
		}
	}
	if filled, _ := os.ReadDir(c.caches.Kept); len(filled) == 0 {
		return
	}
	if _, err := c.Boundary.Home().Dir("caches"); err == nil {
		_ = os.Rename(c.keptCaches(), c.caches.Kept+"-replaced") // those of a task that ran meanwhile
		_ = os.Chtimes(c.caches.Kept, time.Time{}, time.Now())
		_ = os.Rename(c.caches.Kept, c.keptCaches()) // without them the next task is only slower
	}
	DropCaches(c.Boundary.Home(), cachesLast, false)
}

// DropCaches removes the caches that no task has used for so long, and counts their checkouts.
func DropCaches(home config.Home, idle time.Duration, dryRun bool) (checkouts int) {
	all := filepath.Join(home.State, "caches")
	entries, _ := os.ReadDir(all)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || idle > 0 && time.Since(info.ModTime()) < idle {
			continue
		}
		// Under another name, no task takes half of them.
		doomed := filepath.Join(all, rand.Text())
		if checkouts++; !dryRun && os.Rename(filepath.Join(all, entry.Name()), doomed) == nil {
			_ = sandbox.RemoveAll(doomed)
		}
	}
	return checkouts
}
