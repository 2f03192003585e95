// Package checkouts knows a checkout again after it has been moved or renamed,
// by a random id in its git directory.
package checkouts

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/git"
)

const idFile = "escrow-id"

// ID returns a checkout's id, or "" if it has none.
func ID(c *git.Checkout) string {
	content, _ := os.ReadFile(filepath.Join(c.GitDir, idFile))
	if id := strings.TrimSpace(string(content)); len(id) <= 64 && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") == "" {
		return id
	}
	return ""
}

// Mark gives a checkout an id if it has none and can take one, and notes where it is.
func Mark(home config.Home, c *git.Checkout) string {
	if ID(c) == "" {
		_ = durable.Create(filepath.Join(c.GitDir, idFile), []byte(strings.ToLower(rand.Text())+"\n"))
	}
	id := ID(c)
	if dir, err := home.Dir("checkouts"); err == nil && id != "" && lastSeen(home, id) != c.Root {
		_ = durable.Replace(filepath.Join(dir, id), []byte(c.Root)) // it only spares a search
	}
	return id
}

func lastSeen(home config.Home, id string) string {
	root, _ := os.ReadFile(filepath.Join(home.State, "checkouts", id))
	return string(root)
}

// Find returns the checkout with that id, which once was at old. It looks there,
// where it was last seen, at the current folder and beside its old place. If it
// is at none of them, Find returns old.
func Find(ctx context.Context, home config.Home, id string, old *git.Checkout) *git.Checkout {
	if _, err := os.Lstat(filepath.Join(old.Root, ".git")); id == "" || err == nil && ID(old) == id {
		return old
	}
	places := []string{lastSeen(home, id), "."}
	neighbours, _ := os.ReadDir(filepath.Dir(old.Root))
	for _, neighbour := range neighbours {
		dir := filepath.Join(filepath.Dir(old.Root), neighbour.Name())
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			places = append(places, dir)
		}
	}
	for _, dir := range places {
		if c, err := git.Find(ctx, dir); err == nil && c.Root != "" && ID(c) == id {
			Mark(home, c)
			return c
		}
	}
	return old
}
