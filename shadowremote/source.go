package shadowremote

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"example.com/git-escrow/internal/checkouts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// A source says how a real remote is reached. It holds no secret, only where to
// find one, so that any process can release a push later.
type source struct {
	URL            text.Raw `json:"url"`
	Root           text.Raw `json:"root,omitempty"` // these three are the checkout's
	GitDir         text.Raw `json:"git_dir,omitempty"`
	CommonDir      text.Raw `json:"common_dir,omitempty"`
	CredentialFile text.Raw `json:"credential_file,omitempty"`
	SSHKey         text.Raw `json:"ssh_key,omitempty"`
}

func (s Session) source() (source, git.Login) {
	url, login := git.SplitLogin(s.URL)
	src := source{URL: text.Raw(url), CredentialFile: text.Raw(s.CredentialFile), SSHKey: text.Raw(s.SSHKey)}
	if c := s.Checkout; c != nil {
		src.Root, src.GitDir, src.CommonDir = text.Raw(c.Root), text.Raw(c.GitDir), text.Raw(c.CommonDir)
	}
	return src, login
}

func (s Session) checkoutID() string {
	if s.Checkout == nil {
		return ""
	}
	return checkouts.ID(s.Checkout)
}

// checkout returns nil if there is none, or if it is gone.
func (s source) checkout() *git.Checkout {
	c := &git.Checkout{Root: string(s.Root), GitDir: string(s.GitDir), CommonDir: string(s.CommonDir)}
	for _, dir := range []string{c.GitDir, c.Dir()} {
		if _, err := os.Stat(dir); err != nil {
			return nil
		}
	}
	return c
}

// upstream returns the way to the real remote. The credential file is read each
// time, so that a token can be replaced while escrow runs.
func (r *remote) upstream(ctx context.Context) (*git.Upstream, error) {
	configured := r.configured.Load()
	if configured == nil {
		configured = &git.Upstream{URL: string(r.source.URL)}
		if checkout := r.source.checkout(); checkout != nil {
			var err error
			if configured, err = checkout.Upstream(ctx, configured.URL); err != nil {
				return nil, fmt.Errorf("cannot read the checkout's settings: %w", err)
			}
		}
		r.configured.Store(configured)
	}
	u := *configured
	u.SSHKey = string(r.source.SSHKey)
	if login := r.login.Load(); login != nil {
		u.Login = *login
	}
	if r.source.CredentialFile == "" {
		return &u, nil
	}
	var err error
	u.Login, err = readLogin(string(r.source.CredentialFile))
	return &u, err
}

// readLogin reads one line: a token, USER:TOKEN, or a URL as git's credential store writes it.
func readLogin(file string) (git.Login, error) {
	content, err := text.ReadFile(file)
	if err != nil {
		return git.Login{}, fmt.Errorf("cannot read the credential file: %w", err)
	}
	line := strings.TrimSpace(string(content))
	login := git.Login{User: "x-access-token", Password: line} // forges ignore the name beside a token
	if strings.Contains(line, "://") {
		_, login = git.SplitLogin(line)
	} else if user, password, ok := strings.Cut(line, ":"); ok {
		login = git.Login{User: strings.TrimSpace(user), Password: strings.TrimSpace(password)}
	}
	if login.User == "" || login.Password == "" || strings.ContainsAny(line+login.User+login.Password, "\n\r\x00") {
		return git.Login{}, fmt.Errorf("%s must hold one line: a token, or USER:TOKEN", text.Line(file))
	}
	return login, nil
}

const detailVersion = 1

// A detail is the door's note in the record of a push.
type detail struct {
	Version    int    `json:"version"`
	Source     source `json:"source"`
	Format     string `json:"format"`                // the object format
	DefaultTip string `json:"default_tip,omitempty"` // the default branch, when the push came

	Checkout  string   `json:"checkout,omitempty"`   // its id, in case it is moved
	Remote    text.Raw `json:"remote,omitempty"`     // the checkout's name for the real remote
	TrackedBy text.Raw `json:"tracked_by,omitempty"` // the branch whose upstream the push was to set
}

// about returns a record's detail and its real remote.
func (d *Door) about(ctx context.Context, record *ledger.Record) (detail, *remote, error) {
	var note detail
	if err := json.Unmarshal(record.Detail, &note); err != nil {
		return note, nil, fmt.Errorf("cannot read the record of the push: %w", err)
	}
	if note.Version != detailVersion {
		return note, nil, fmt.Errorf("the push was staged in format %d, and this git-escrow reads format %d; upgrade it", note.Version, detailVersion)
	}
	if src := &note.Source; src.Root != "" {
		now := checkouts.Find(ctx, d.b.Home(), note.Checkout, &git.Checkout{Root: string(src.Root), GitDir: string(src.GitDir), CommonDir: string(src.CommonDir)})
		src.Root, src.GitDir, src.CommonDir = text.Raw(now.Root), text.Raw(now.GitDir), text.Raw(now.CommonDir)
	}
	return note, d.remoteAt(note.Source), nil
}
