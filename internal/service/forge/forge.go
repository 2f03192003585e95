// Package forge talks to the APIs of GitHub, GitLab and Gitea about one
// repository: its pull requests, their reviews, escrow's status and comment on
// them, and the settings that make that status binding. It decides nothing.
package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// CheckName is what a forge calls escrow's check.
const CheckName = facts.MergeCheck

// A Client is one repository at a forge.
type Client interface {
	// DefaultBranch returns its short name.
	DefaultBranch(ctx context.Context) (string, error)
	// User looks up an account. An empty login means the token's own.
	User(ctx context.Context, login string) (User, error)
	// HasFile reports whether a branch has a file.
	HasFile(ctx context.Context, branch, path string) (bool, error)
	// ProtectsBranch reports whether the forge counts a branch as protected.
	ProtectsBranch(ctx context.Context, branch string) (bool, error)
	// Gaps returns what the settings lack for a guarded merge. It changes nothing.
	Gaps(ctx context.Context, w Wanted) ([]Gap, error)

	// PullRequests returns the open ones into a branch.
	PullRequests(ctx context.Context, base string) ([]PullRequest, error)
	// Approvals returns who approves this head of a pull request, into this base, now.
	Approvals(ctx context.Context, pr PullRequest) ([]User, error)
	// Pushers returns whom the forge names as having pushed to a pull request.
	Pushers(ctx context.Context, pr PullRequest) ([]User, error)
	// Passes reports whether the check on a pull request's head says Success.
	Passes(ctx context.Context, pr PullRequest) (bool, error)
	// Report sets the check on a pull request's head, unless it says that already.
	Report(ctx context.Context, pr PullRequest, s Status) error
	// Comment makes body the text of escrow's one comment. Without create, it only updates one.
	Comment(ctx context.Context, pr PullRequest, body string, create bool) error
	// LinkTo returns the address of a file in a commit, at a line if that is not 0.
	LinkTo(commit, path string, line int) string
}

// A User is an account at a forge.
type User struct {
	ID    int64
	Login string
	Bot   bool // the forge says that it is no person's
}

// A PullRequest is one that is open, or an entry of a merge queue, whose Number is 0.
type PullRequest struct {
	Number int
	Ref    string // where the repository keeps its head
	Head   string
	Author User

	Branch string // the short name of the branch that it comes from
	Fork   string // the repository of that branch, if it is another one
}

// A State is what a check says of a merge.
type State string

// The states of the check. Only Success lets a merge through.
const (
	Pending State = "pending"
	Success State = "success"
	Failure State = "failure"
)

// A Status is the check on one commit.
type Status struct {
	State       State
	Description string // one line
	Link        string // may be empty
}

func (s Status) description() string {
	const most = 140 // GitHub's limit, the smallest
	line := []rune(text.Line(s.Description))
	return string(line[:min(len(line), most)])
}

// Wanted is the guard that a repository should have.
type Wanted struct {
	Branch  string   // the default branch
	Taggers []string // the logins that may still make tags, where the forge goes by name
	Agent   func(login string) bool

	Webhook, Secret string // where the forge is to send events; empty for nowhere
}

// A Part is what a setting is for.
type Part int

// The parts of a guard.
const (
	Merges Part = iota
	Tags
	Events
)

// A Gap is one thing that a repository's settings lack.
type Gap struct {
	Part  Part
	Fault string // what is so now
	// Change says what Close does. Both are empty if only a person can close the gap.
	Change string
	Close  func(context.Context) error
}

// A Repo is a repository with its client, and the way to its git objects.
type Repo struct {
	Client
	Git  *git.Upstream
	Host string
}

// Account returns how the approvers' list names a user.
func (r *Repo) Account(u User) config.Account {
	return config.Account{Host: r.Host, Login: u.Login, ID: strconv.FormatInt(u.ID, 10)}
}

// Open reads the token of a checked entry. It makes no request.
func Open(p config.Protected) (*Repo, error) {
	token, err := ReadSecret(p.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use the token for %s: %w", p.URL, err)
	}
	u, err := url.Parse(p.URL)
	if err != nil {
		return nil, err
	}
	site, name := u.Scheme+"://"+u.Host, strings.TrimPrefix(u.Path, "/")
	r := &Repo{Host: u.Host, Git: &git.Upstream{URL: p.URL + ".git", Login: git.Login{User: "x-access-token", Password: token}}}
	a := api{token: token, host: u.Host}
	if p.Forge == "gitlab" {
		a.root = cmp.Or(p.API, site+"/api/v4")
		if below, ok := strings.CutPrefix(p.URL, strings.TrimSuffix(a.root, "api/v4")); ok {
			name = below // GitLab is served from a folder
		}
		r.Client = &gitlab{api: a, web: p.URL, project: "/projects/" + url.PathEscape(name)}
		return r, nil
	}
	folder := path.Dir(path.Dir(u.Path))
	h := hub{api: a, web: p.URL, name: strings.TrimPrefix(strings.TrimPrefix(u.Path, folder), "/")}
	h.repo = "/repos/" + h.name
	switch {
	case p.Forge == "gitea":
		h.root, h.countsPages = cmp.Or(p.API, site+strings.TrimSuffix(folder, "/")+"/api/v1"), true
		r.Client = &gitea{h}
		return r, nil
	case u.Host == "github.com":
		h.root = cmp.Or(p.API, "https://api.github.com")
	default:
		h.root = cmp.Or(p.API, site+"/api/v3")
	}
	r.Client = &github{h}
	return r, nil
}

// ReadSecret reads a file that holds one word.
func ReadSecret(file string) (string, error) {
	if file == "" {
		return "", fmt.Errorf("no file is named for it: %w", os.ErrNotExist)
	}
	content, err := text.ReadFile(file)
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(content))
	if len(words) != 1 {
		return "", fmt.Errorf("%s must hold the secret alone, on one line", text.Line(file))
	}
	return words[0], nil
}

// Confirm returns nil only if the forge says now that these parts of the guard
// are in place, and that the branch is an ordinary one.
func Confirm(ctx context.Context, p config.Protected, agents config.Forge, branch string, parts ...Part) error {
	r, err := Open(p)
	if err != nil {
		return err
	}
	w := Wanted{Agent: agents.IsAgent}
	if w.Branch, err = r.DefaultBranch(ctx); err != nil {
		return err
	}
	if protected, err := r.ProtectsBranch(ctx, branch); err != nil {
		return err
	} else if protected || branch == w.Branch {
		return fmt.Errorf("%q is itself protected at the forge", branch)
	}
	gaps, err := r.Gaps(ctx, w)
	for _, gap := range gaps {
		for _, part := range parts {
			if gap.Part == part {
				return fmt.Errorf("%s; an admin runs \"git escrow protect %s\"", gap.Fault, p.URL)
			}
		}
	}
	return err
}
