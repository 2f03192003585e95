package shadowremote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// reuse is how long the listing behind an advertisement also serves the request
// that follows it. A release is a compare-and-swap, so it cannot act on old news.
const reuse = time.Second

// A remote is a real remote, as this process knows it.
type remote struct {
	name   string // see git.RepoName
	source source
	home   config.Home

	login      atomic.Pointer[git.Login] // from a session's URL
	configured atomic.Pointer[git.Upstream]
	connection connection

	listing    chan struct{}            // held while the remote is asked for its refs
	listed     atomic.Pointer[snapshot] // the latest answer
	synced     atomic.Pointer[snapshot] // the latest answer that the mirror is known to match
	mirrorHead atomic.Pointer[string]   // what this process last made the mirror's HEAD
	policy     atomic.Pointer[repoPolicy]
}

func (d *Door) remoteAt(src source) *remote {
	found, ok := d.remotes.Load(src)
	if !ok {
		found, _ = d.remotes.LoadOrStore(src, &remote{
			name: git.RepoName(string(src.URL)), source: src, home: d.b.Home(), listing: make(chan struct{}, 1),
		})
	}
	return found.(*remote)
}

func (d *Door) remoteOf(s Session) *remote {
	src, login := s.source()
	r := d.remoteAt(src)
	if login != (git.Login{}) {
		r.login.Store(&login)
	}
	return r
}

// list returns the real remote's refs as of since or later. Callers that wait at
// the same time share one answer.
func (r *remote) list(ctx context.Context, since time.Time) (*snapshot, error) {
	if s := r.listed.Load(); s != nil && !s.asked.Before(since) {
		return s, nil
	}
	select {
	case r.listing <- struct{}{}:
		defer func() { <-r.listing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	last := r.listed.Load()
	if last != nil && !last.asked.Before(since) {
		return last, nil
	}
	// Most often the mirror is current. Finding that out meanwhile costs no time.
	local := make(chan *git.Listing, 1)
	go func() { local <- r.mirrorRefs(ctx, last) }()
	s, err := r.ask(ctx)
	if refs := <-local; err == nil && s.matches(refs) && s.format == last.format && r.headIs(s) {
		markUsed(r.mirror(s.format))
		r.synced.Store(s)
	}
	if err != nil {
		return nil, r.explain(err)
	}
	r.listed.Store(s)
	return s, nil
}

func (r *remote) ask(ctx context.Context) (*snapshot, error) {
	ctx, stop := context.WithTimeoutCause(ctx, listTimeout, errNoAnswer)
	defer stop()
	u, err := r.upstream(ctx)
	if err != nil {
		return nil, err
	}
	s := &snapshot{asked: time.Now(), format: "sha1"}
	listing, err := r.connection.list(ctx, u)
	if err != nil {
		return nil, err
	}
	s.Listing, s.head = *listing, listing.Symbolic["HEAD"]
	if s.IDs["HEAD"] == "" {
		if err := r.findUnborn(ctx, u, s); err != nil {
			return nil, err
		}
	}
	for _, id := range s.IDs {
		if len(id) == 64 {
			s.format = "sha256"
		}
		break
	}
	return s, nil
}

// findUnborn fills in the branch that HEAD names, and the format. That costs a
// second connection, so for a remote that is in use the answer is kept a while.
func (r *remote) findUnborn(ctx context.Context, u *git.Upstream, s *snapshot) error {
	if last := r.listed.Load(); last != nil && len(s.IDs) > 0 && s.IDs[last.head] == "" && time.Since(last.unbornAt) < time.Minute {
		s.head, s.unbornAt = last.head, last.unbornAt
		return nil
	}
	scratch, err := r.home.Dir(mirrorsDir)
	if err == nil {
		s.head, s.format, err = u.Unborn(ctx, scratch)
	}
	s.unbornAt = s.asked
	return err
}

// How long the real remote may take.
const (
	listTimeout     = 2 * time.Minute
	transferTimeout = 2 * time.Hour
)

var errNoAnswer = errors.New("the real remote took too long to answer")

// explain turns a failure to read the real remote into a sentence with a next step.
func (r *remote) explain(err error) error {
	var failed *git.Error
	if git.DiskFull(err) {
		return errDiskFull
	}
	if !errors.As(err, &failed) {
		return fmt.Errorf("cannot read %s: %w", text.Line(r.name), err)
	}
	said := secrets.Redact(gist(failed.Stderr))
	if git.SignInFailed(err) {
		return fmt.Errorf("%s refused escrow's credentials (%s); check them where escrow runs, outside the agent", text.Line(r.name), said)
	}
	return fmt.Errorf("cannot read %s (%s); check its address and the connection, and try again", text.Line(r.name), said)
}

// gist returns the first lines of what git said, which hold the cause.
func gist(said string) string {
	var kept []string
	for line := range strings.Lines(said) {
		line = line[strings.LastIndex(strings.TrimRight(line, "\r\n"), "\r")+1:]
		line = strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(line, "fatal: "), "error: "))
		if strings.HasPrefix(line, "Could not read from remote") && len(kept) > 0 || len(kept) == 4 {
			break
		}
		if line != "" && !strings.Contains(line, "% (") && !strings.HasPrefix(line, "Warning: Permanently added") {
			kept = append(kept, strings.TrimSuffix(line, "."))
		}
	}
	return text.Line(strings.Join(kept, "; "))
}
