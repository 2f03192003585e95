package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/shadowremote"
)

// Repositories and tokens live in the ledger, so every node sees the same.
const (
	repoBucket  = "repos"
	tokenBucket = "tokens"
	endedBucket = "revoked-runs"
	version     = 1
)

// A Repo is a real remote that the service stands in for.
type Repo struct {
	Version        int       `json:"version"`
	Name           string    `json:"name"`
	URL            text.Raw  `json:"url"` // never holds a credential
	CredentialFile text.Raw  `json:"credential_file,omitempty"`
	SSHKey         text.Raw  `json:"ssh_key,omitempty"`
	AddedAt        time.Time `json:"added_at"`
}

// Session returns a use of the repository by nobody yet.
func (r *Repo) Session() shadowremote.Session {
	return shadowremote.Session{Name: r.Name, URL: string(r.URL), CredentialFile: string(r.CredentialFile), SSHKey: string(r.SSHKey)}
}

// RepoKey returns the name under which a repository is kept, however it was typed.
func RepoKey(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".git") }

// NewRepo checks what an operator typed. Relative paths start from the current folder.
func NewRepo(name, url, credentialFile, sshKey string) (*Repo, error) {
	if ok, _ := regexp.MatchString(`^[a-z0-9][a-z0-9._-]{0,99}(/[a-z0-9][a-z0-9._-]{0,99}){0,4}$`, RepoKey(name)); !ok || strings.Contains(RepoKey(name), ".git/") {
		return nil, fmt.Errorf("%q cannot name a repository; use letters, digits, dots, dashes and slashes, as in team/widget", name)
	}
	if _, login := git.SplitLogin(url); login != (git.Login{}) || strings.Contains(url, "://") && strings.Contains(url, "?") {
		return nil, errors.New("the URL holds a login or a query, and URLs are stored; give it without, and put USER:TOKEN in a file for --credential-file")
	}
	if url == "" || url[0] == '-' || strings.ContainsFunc(url, text.Hidden) {
		return nil, fmt.Errorf("%q is not a URL or a path", url)
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	files := []string{credentialFile, sshKey}
	for i, file := range files {
		if file == "" {
			continue
		}
		if _, err := os.Stat(file); err != nil {
			return nil, fmt.Errorf("cannot use %s: %w", text.Line(file), errors.Unwrap(err))
		}
		if files[i], err = filepath.Abs(file); err != nil {
			return nil, err
		}
	}
	if key, _ := os.ReadFile(sshKey); tooUntidyForSSH(key) {
		return nil, fmt.Errorf("ssh cannot read %s as it is saved; save it as UTF-8 with no byte order mark or stray spaces, and end each line with LF, the last one too", text.Line(sshKey))
	}
	return &Repo{
		Version: version, Name: RepoKey(name), URL: text.Raw(git.AbsoluteURL(url, here)),
		CredentialFile: text.Raw(files[0]), SSHKey: text.Raw(files[1]),
	}, nil
}

// AddRepo registers a repository. Adding one again, at the same remote, replaces
// its credentials and keeps its tokens.
func AddRepo(ctx context.Context, l *ledger.Store, repo *Repo, by string) error {
	return l.Edit(ctx, func(tx *ledger.Edit) error {
		var earlier Repo
		found, err := tx.Get(ctx, repoBucket, repo.Name, &earlier)
		if err != nil {
			return err
		}
		if found && git.RepoName(string(earlier.URL)) != git.RepoName(string(repo.URL)) {
			return fmt.Errorf("%q is %s already; choose another name, or run \"git escrow repo remove %s\"", repo.Name, text.Line(earlier.URL), repo.Name)
		}
		repo.AddedAt = l.Now()
		if err := tx.Put(ctx, repoBucket, repo.Name, repo); err != nil {
			return err
		}
		return note(ctx, tx, ledger.Entry{Event: "repo-added", Repo: text.Raw(git.RepoName(string(repo.URL))), By: by, Reason: "as " + repo.Name})
	})
}

// findRepo returns nil if there is no repository of that name.
func findRepo(ctx context.Context, l *ledger.Store, name string) (*Repo, error) {
	var repo Repo
	found, err := l.Get(ctx, repoBucket, RepoKey(name), &repo)
	if err != nil || !found {
		return nil, err
	}
	return &repo, checkVersion("repository", repo.Version)
}

// Repos lists the repositories by name.
func Repos(ctx context.Context, l *ledger.Store) ([]*Repo, error) {
	return ledger.List[Repo](ctx, &l.View, repoBucket)
}

// RemoveRepo stops serving a repository. Tokens that name it lose it first, so that
// they do not open whatever gets the name next. Its held pushes stay, and can be approved.
func RemoveRepo(ctx context.Context, l *ledger.Store, name, by string) error {
	repo, err := needRepo(ctx, l, name)
	if err != nil {
		return err
	}
	tokens, err := Tokens(ctx, l)
	if err != nil {
		return err
	}
	return l.Edit(ctx, func(tx *ledger.Edit) error {
		for _, listed := range tokens {
			if err := dropScope(ctx, tx, listed.Hash, repo.Name, l.Now()); err != nil {
				return err
			}
		}
		if err := tx.Delete(ctx, repoBucket, repo.Name); err != nil {
			return err
		}
		return note(ctx, tx, ledger.Entry{Event: "repo-removed", Repo: text.Raw(git.RepoName(string(repo.URL))), By: by, Reason: "as " + repo.Name})
	})
}

func dropScope(ctx context.Context, tx *ledger.Edit, hash, repo string, now time.Time) error {
	var token Token
	if found, err := tx.Get(ctx, tokenBucket, hash, &token); err != nil || !found || token.Identity != "" || !slices.Contains(token.Repos, repo) {
		return err
	}
	if token.Repos = slices.DeleteFunc(token.Repos, func(name string) bool { return name == repo }); len(token.Repos) == 0 {
		return token.end(ctx, tx, now)
	}
	return tx.Put(ctx, tokenBucket, hash, token)
}

func needRepo(ctx context.Context, l *ledger.Store, name string) (*Repo, error) {
	repo, err := findRepo(ctx, l, name)
	if err == nil && repo == nil {
		err = fmt.Errorf("there is no repository %q; \"git escrow repo list\" shows them, and \"git escrow repo add\" adds one", name)
	}
	return repo, err
}

func checkVersion(what string, found int) error {
	if found != version {
		return fmt.Errorf("the %s is stored in format %d, and this git-escrow reads format %d; upgrade it", what, found, version)
	}
	return nil
}

func note(ctx context.Context, tx *ledger.Edit, e ledger.Entry) error {
	_, err := tx.Append(ctx, e)
	return err
}

// tooUntidyForSSH finds a private key of which ssh, which reads the file itself, would only say that it is no key.
func tooUntidyForSSH(key []byte) bool {
	const label = "OPENSSH PRIVATE KEY-----"
	tidy := bytes.HasPrefix(key, []byte("-----BEGIN "+label+"\n")) && bytes.Contains(key, []byte("\n-----END "+label+"\n"))
	return !tidy && bytes.Contains(text.Normalize(key), []byte(label))
}
