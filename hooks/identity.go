package hooks

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// repoFileVersion is the version of the files that the hooks keep in a repository's folder.
const repoFileVersion = 1

// An identity tells a repository from the others, whatever it is called. It lies
// in the repository's folder, which a rename or a transfer moves and no clone copies.
type identity struct {
	Version int          `json:"version"`
	ID      string       `json:"id"`
	Parent  *repoLink    `json:"parent,omitempty"` // of a fork
	Name    repoName     `json:"name,omitzero"`    // at its last push
	Former  []formerName `json:"former,omitempty"`
}

type repoName struct {
	Forge  text.Raw `json:"forge"`  // such as "team/app"
	Record text.Raw `json:"record"` // as records have it
}

type formerName struct {
	repoName
	Until time.Time `json:"until"`
}

// A repoLink names a repository, and where it last was.
type repoLink struct {
	ID     string   `json:"id"`
	GitDir text.Raw `json:"git_dir"`
}

func identityFile(gitDir string) string { return filepath.Join(gitDir, "escrow-identity") }

// readRepoFile decodes one of those files, and reports whether there is one.
func readRepoFile(path string, into any) (bool, error) {
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var header struct{ Version int }
	if json.Unmarshal(file, &header) == nil && header.Version > repoFileVersion {
		return false, fmt.Errorf("%s was written by a newer git-escrow; upgrade this one", path)
	} else if err := json.Unmarshal(file, into); err != nil {
		return false, fmt.Errorf("cannot read %s: %w; remove it", path, err)
	}
	return true, nil
}

// writeRepoFile makes no folder, since the repository may have just been renamed.
func writeRepoFile(path string, value any) error {
	file, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return durable.Replace(path, append(file, '\n'))
}

// identify returns a repository's identity, and makes one at first sight. That is
// when a fork's remote still has its parent's path.
func identify(ctx context.Context, home config.Home, gitDir string, forks ...string) (id identity, err error) {
	if found, err := readRepoFile(identityFile(gitDir), &id); found || err != nil {
		return id, err
	}
	id = identity{Version: repoFileVersion, ID: strings.ToLower(rand.Text())}
	origin, mirrors, err := originOf(ctx, gitDir)
	if err != nil {
		return id, err
	}
	if parentDir, _ := realPath(origin); filepath.IsAbs(origin) && !mirrors && !slices.Contains(append(forks, gitDir), parentDir) && isWatched(home, parentDir) {
		if parent, err := identify(ctx, home, parentDir, append(forks, gitDir)...); err == nil {
			id.Parent = &repoLink{ID: parent.ID, GitDir: text.Raw(parentDir)}
		}
	}
	file, _ := json.Marshal(id) // it holds only strings and a number
	if err = durable.Create(identityFile(gitDir), append(file, '\n')); errors.Is(err, fs.ErrExist) {
		id = identity{}
		_, err = readRepoFile(identityFile(gitDir), &id)
	}
	return id, err
}

// originOf returns where a repository was cloned from, or the remote that it is a pull mirror of.
func originOf(ctx context.Context, gitDir string) (url string, mirrors bool, err error) {
	settings, err := git.SettingsFile(ctx, filepath.Join(gitDir, "config"))
	urls, chosen := map[string]string{}, "origin"
	for _, s := range settings {
		switch section, remote, name := s.Parts(); {
		case section != "remote":
		case name == "url":
			urls[remote] = s.Value
		case name == "fetch" && (strings.HasSuffix(s.Value, ":refs/*") || strings.Contains(s.Value, ":refs/heads/")):
			chosen, mirrors = remote, true
		}
	}
	return urls[chosen], mirrors, err
}

func (l repoLink) isAt(gitDir string) bool {
	var there identity
	found, _ := readRepoFile(identityFile(gitDir), &there)
	return found && there.ID == l.ID
}

// locate returns where a repository is now, or "" if it is in no installed folder.
func (l repoLink) locate(home config.Home) string {
	if l.isAt(string(l.GitDir)) {
		return string(l.GitDir)
	}
	installs, _ := readInstalls(home)
	for _, i := range installs {
		gitDirs, _ := findRepos(i.Path)
		if at := slices.IndexFunc(gitDirs, l.isAt); at >= 0 {
			return gitDirs[at]
		}
	}
	return ""
}

// nameBucket says which repository the ledger means by each name.
const nameBucket = "forge-names"

// followName has the ledger follow a repository that was renamed or transferred,
// and keeps what it knows of one from another that takes over its name.
func (p *push) followName(ctx context.Context) error {
	id, name := &p.identity, repoName{Forge: text.Raw(p.name), Record: p.id}
	if strings.EqualFold(string(id.Name.Record), string(name.Record)) { // Gitea spells it as the pusher does
		return nil
	}
	var last, holder repoLink
	_, err1 := p.b.Ledger().Get(ctx, nameBucket, string(id.Name.Record), &last)
	_, err2 := p.b.Ledger().Get(ctx, nameBucket, string(name.Record), &holder)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	if last.ID == id.ID && string(last.GitDir) != p.repo.Dir && last.isAt(string(last.GitDir)) { // this folder is a copy
		*id = identity{Version: repoFileVersion, ID: strings.ToLower(rand.Text()), Parent: id.Parent}
	}
	// One that was deleted leaves its attestations to whatever is restored under its name.
	displaced := holder.ID != "" && holder.ID != id.ID && holder.locate(p.b.Home()) != ""
	err := p.b.Store().Edit(ctx, func(tx *ledger.Edit) (err error) {
		if displaced {
			err = tx.RenameRepo(ctx, name.Record, unnamed(holder.ID))
		}
		if last.ID == id.ID {
			err = errors.Join(err, tx.RenameRepo(ctx, id.Name.Record, name.Record), tx.Delete(ctx, nameBucket, string(id.Name.Record)))
		}
		if id.Name.Record != "" {
			_, failed := tx.Append(ctx, ledger.Entry{Event: eventRenamed, Repo: name.Record, Reason: "it was " + string(id.Name.Record)})
			err = errors.Join(err, failed, tx.RenameRepo(ctx, unnamed(id.ID), name.Record))
		}
		return errors.Join(err, tx.Put(ctx, nameBucket, string(name.Record), repoLink{ID: id.ID, GitDir: text.Raw(p.repo.Dir)}))
	})
	if err != nil {
		return err
	}
	if id.Name.Record != "" {
		id.Former = append(id.Former, formerName{id.Name, time.Now().UTC()})
	}
	id.Name = name
	return writeRepoFile(identityFile(p.repo.Dir), id)
}

// unnamed is what the ledger calls a repository that has lost its name, until a push tells the new one.
func unnamed(id string) text.Raw { return text.Raw("renamed:" + id) }

// namesAt returns the names that the repository has, and has had since a moment.
func (p *push) namesAt(moment time.Time) []repoName {
	names := []repoName{{Forge: text.Raw(p.name), Record: p.id}}
	for _, former := range p.identity.Former {
		if moment.Before(former.Until) {
			names = append(names, former.repoName)
		}
	}
	return names
}
