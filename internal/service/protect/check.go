package protect

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/text"
)

// A Request is what a person asks for a repository at a forge. What the
// settings say of it already need not be given again.
type Request struct {
	Remote    string // its address, as a browser or git has it
	Forge     string
	API       string
	TokenFile string
	Reviewers []string // each LOGIN, or NAME=LOGIN for a listed approver

	// Source is URL@COMMIT of git-escrow itself. With it, a workflow runs the check.
	Source   string
	Checkout *git.Checkout // where that is written; may be nil
}

// A setup is the making of one plan.
type setup struct {
	Plan
	Request
	b      *boundary.Boundary
	entry  config.Protected
	listed bool // the settings have the entry
	repo   *forge.Repo
	wanted forge.Wanted
	added  []config.Approver
}

// ForCheck plans a required check on a repository's pull requests.
func ForCheck(ctx context.Context, b *boundary.Boundary, r Request) (_ *Plan, err error) {
	s := &setup{Request: r, b: b, wanted: forge.Wanted{Agent: b.Settings().Forge.IsAgent}}
	if err := s.findEntry(); err != nil {
		return nil, err
	}
	if s.repo, err = forge.Open(s.entry); err != nil {
		return nil, err
	}
	if s.wanted.Branch, err = s.repo.DefaultBranch(ctx); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.findPeople(ctx), s.findWebhook()); err != nil {
		return nil, err
	}
	gaps, err := s.repo.Gaps(ctx, s.wanted)
	if err != nil {
		return nil, err
	}
	if s.wanted.Webhook != "" {
		s.listReviewers()
		s.Notes = append(s.Notes, fmt.Sprintf("\"git escrow serve\" runs the check, at %s; while it is down, nothing can be merged", b.Settings().Review.Origin()))
	} else if ready, err := s.planWorkflow(ctx, gaps); err != nil || !ready {
		return &s.Plan, err
	}
	if home := b.Home(); !s.listed {
		s.add(func(context.Context) error { return config.AddProtected(home, s.entry) }, "list %s under [[protected]] in %s", s.entry.URL, home.File())
	}
	for _, gap := range gaps {
		if gap.Close == nil {
			s.Left = append(s.Left, fmt.Sprintf("at %s, %s", s.repo.Host, gap.Fault))
		} else {
			s.add(gap.Close, "%s (at %s)", gap.Change, s.repo.Host)
		}
	}
	s.approveAtMerge(b.Home(), b.Settings())
	return &s.Plan, nil
}

// findEntry works out the repository's entry in the settings.
func (s *setup) findEntry() (err error) {
	address := git.RepoName(s.Remote)
	if s.TokenFile != "" {
		if s.TokenFile, err = filepath.Abs(config.ExpandHome(s.TokenFile)); err != nil {
			return err
		}
	}
	if had := s.b.Settings().ProtectedRepo(address); had != nil {
		if s.entry, s.listed = *had, true; cmp.Or(s.TokenFile, had.TokenFile) != had.TokenFile || cmp.Or(s.API, had.API) != had.API {
			return fmt.Errorf("%s is under [[protected]] with another token file or API; change it in %s", had.URL, s.b.Home().File())
		}
		return nil
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return fmt.Errorf("%q is neither a folder nor a repository's address, such as https://github.com/team/app", s.Remote)
	} else if u.Scheme == "ssh" {
		u = &url.URL{Scheme: "https", Host: u.Hostname(), Path: strings.TrimPrefix(u.Path, "/~")}
	}
	known := map[string]string{"github.com": "github", "gitlab.com": "gitlab", "codeberg.org": "gitea", "gitea.com": "gitea"}
	s.entry = config.Protected{URL: u.String(), Forge: cmp.Or(s.Forge, known[u.Host]), API: s.API, TokenFile: s.TokenFile}
	switch {
	case s.entry.Forge == "":
		return fmt.Errorf("cannot tell what kind of forge %s is; add --forge github, gitlab or gitea", text.Line(u.Host))
	case s.TokenFile == "":
		return fmt.Errorf("this takes a token of an admin of %s; put one in a file outside any checkout, and add --token-file FILE", text.Line(s.entry.URL))
	case s.Checkout != nil && s.Checkout.Root != "" && strings.HasPrefix(s.TokenFile, s.Checkout.Root+"/"):
		return fmt.Errorf("%s is in the checkout, where an agent can read it; move it out", text.Line(s.TokenFile))
	}
	return s.entry.Check()
}

// findPeople looks up the reviewers who are not listed yet. Those who review may make tags.
func (s *setup) findPeople(ctx context.Context) error {
	list, known := s.b.Approvers(), s.b.Settings().Approval.Approvers
	for _, account := range list.AccountsAt(s.repo.Host) {
		s.wanted.Taggers = append(s.wanted.Taggers, account.Login)
	}
	for _, given := range s.Reviewers {
		name, login, named := strings.Cut(given, "=")
		if !named {
			login = name
		}
		name, login = strings.TrimPrefix(strings.TrimSpace(name), "@"), strings.TrimPrefix(strings.TrimSpace(login), "@")
		if name == "" || login == "" {
			return fmt.Errorf("a reviewer is LOGIN or NAME=LOGIN, not %q", given)
		}
		u, err := s.repo.User(ctx, login)
		if err != nil {
			return err
		} else if u.Bot || s.wanted.Agent(u.Login) {
			return fmt.Errorf("%q is an agent, and an agent never approves", u.Login)
		} else if list.ByAccount(s.repo.Account(u)) != "" || slices.Contains(s.wanted.Taggers, u.Login) {
			continue
		}
		person := config.Approver{Name: name, Accounts: []string{s.repo.Account(u).String()}}
		if i := slices.IndexFunc(known, func(a config.Approver) bool { return strings.EqualFold(a.Name, name) }); i >= 0 {
			person.Name, person.Repos, person.Refs, person.Rules = known[i].Name, known[i].Repos, known[i].Refs, known[i].Rules
		}
		s.added, s.wanted.Taggers = append(s.added, person), append(s.wanted.Taggers, u.Login)
	}
	if len(s.wanted.Taggers) > 0 {
		return nil
	}
	me, err := s.repo.User(ctx, "")
	s.wanted.Taggers = []string{me.Login}
	return err
}

// findWebhook has serve run the check, if the forge can reach it and no workflow is asked for.
func (s *setup) findWebhook() (err error) {
	origin, file := s.b.Settings().Review.Origin(), s.entry.WebhookSecretFile
	if s.Source != "" && file != "" {
		return fmt.Errorf("serve checks %s; for a workflow instead, take its webhook_secret_file out of %s", s.entry.URL, s.b.Home().File())
	} else if origin == (config.Place{}) || s.Source != "" || s.listed && file == "" {
		return nil
	}
	if file == "" {
		file = filepath.Join(s.b.Home().Config, "webhooks", forge.WebhookName(s.entry.URL, "")[:12])
	}
	if s.wanted.Secret, err = forge.ReadSecret(file); errors.Is(err, fs.ErrNotExist) {
		s.wanted.Secret, err = rand.Text(), nil
		s.add(func(context.Context) error {
			if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
				return err
			}
			return durable.Create(file, []byte(s.wanted.Secret+"\n"))
		}, "make a secret for the webhook, in %s", file)
	}
	s.entry.WebhookSecretFile = file
	s.wanted.Webhook = origin.String() + forge.WebhookRoute + forge.WebhookName(s.entry.URL, s.wanted.Secret)
	return err
}

// listReviewers adds them to the settings. The first entry of a list ends the
// local key's right to approve, so that is then written down too.
func (s *setup) listReviewers() {
	home, known := s.b.Home(), s.b.Settings().Approval.Approvers
	if len(known) == 0 && len(s.added) > 0 {
		local := config.Approver{Name: approvers.LocalPerson(), Key: s.localKey()}
		s.add(func(context.Context) error { return config.AddApprover(home, local) }, "list %s as an approver with the local key, which approves today", local.Name)
		known = append(known, local)
	}
	for _, person := range s.added {
		who := "a new approver; for someone who is listed, give NAME=LOGIN, or they count twice"
		if slices.ContainsFunc(known, func(a config.Approver) bool { return a.Name == person.Name }) {
			who = "the approver " + person.Name
		}
		s.add(func(context.Context) error { return config.AddApprover(home, person) }, "count the reviews of %s, as %s", person.Accounts[0], who)
	}
}

func (s *setup) localKey() string {
	return strings.TrimSpace(string(s.b.Approvers().Keys.Attester().Verifier().Encode()))
}
