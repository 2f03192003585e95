package overlay

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

const (
	// fetchPatience bounds the look at the real remote. Without an answer, a
	// task is judged by what the remote had when it was last reached.
	fetchPatience = 3 * time.Second
	// silencePause is for how long a remote that gave no answer is not asked again.
	silencePause = 5 * time.Minute
	// fetchPause keeps one approval, which judges twice, from fetching twice.
	fetchPause = 2 * time.Second
)

// A stagedRepo is one repository of a stage, opened against the host as it is now.
type stagedRepo struct {
	*repoChange
	repo     *git.Repo // the host's, the mirrors' and the stage's objects; new ones go to the stage
	staged   string    // the stage's object folder
	now      git.LocalState
	settings []git.Setting

	aligned   []git.Move // those of the task's that still apply, given the user's commits
	diverged  []git.Move // those of them whose ref has commits of both
	reflog    []git.LogEntry
	moves     []git.Move // those that are left to make
	realTips  []string   // commits that a branch of a real remote is or was at
	realTags  []string
	mirrored  map[string]string // each remote-tracking branch as its mirror has it
	reachable []string          // the prefixes of the remotes that have a mirror
	policy    string            // the tip of the real default branch
}

func openStagedRepo(ctx context.Context, s *stage, repo *repoChange) (b *stagedRepo, err error) {
	b = &stagedRepo{repoChange: repo, staged: filepath.Join(s.repoDir(repo), "objects"), now: git.LocalState{}, mirrored: map[string]string{}}
	if repo.IsNew() {
		b.repo = git.At(s.repoDir(repo))
		return b, nil
	}
	b.repo = repo.Checkout().Repo().WithObjects(b.staged)
	b.settings, err = repo.Checkout().Settings(ctx)
	return b, err
}

func (b *stagedRepo) isPartial() bool {
	return slices.ContainsFunc(b.settings, func(s git.Setting) bool {
		return s.Key == "extensions.partialclone" || strings.HasSuffix(s.Key, ".promisor")
	})
}

func (b *stagedRepo) isShallow() bool {
	_, err := os.Stat(filepath.Join(string(b.CommonDir), "shallow"))
	return err == nil
}

// remotes returns the names of the repository's remotes, the main one first.
func (b *stagedRepo) remotes() []string {
	var names []string
	for _, s := range b.settings {
		name, isRemote := strings.CutPrefix(s.Key, "remote.")
		if name, isURL := strings.CutSuffix(name, ".url"); isRemote && isURL && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if i := slices.Index(names, "origin"); i > 0 {
		names[0], names[i] = names[i], names[0]
	}
	return names
}

// readHost fills in the host's state and what is known of its real remotes.
func (d *Door) readHost(ctx context.Context, b *stagedRepo, fetch bool) (err error) {
	if b.IsNew() {
		return nil
	}
	if b.now, err = b.Checkout().LocalState(ctx); err != nil {
		return err
	}
	// A task cannot choose a remote-tracking branch's value, so these are trusted.
	for key, id := range b.now {
		if gitstate.IsTracking(key) {
			b.realTips = append(b.realTips, id)
		}
	}
	view := b.Checkout().Repo()
	for i, name := range b.remotes() {
		mirror := d.mirror(ctx, b, name, fetch && i == 0)
		if mirror != nil {
			view = view.WithObjects(mirror.ObjectDir())
			if err := b.readMirror(ctx, mirror, name, i == 0); err != nil {
				return err
			}
		}
		for _, branch := range []string{"HEAD", "main", "master"} {
			if i == 0 && b.policy == "" {
				b.policy, _ = view.Resolve(ctx, "refs/remotes/"+name+"/"+branch)
			}
		}
	}
	b.repo = view.WithObjects(b.staged)
	slices.Sort(b.realTips)
	b.realTips = slices.Compact(b.realTips)
	return ctx.Err()
}

func (d *Door) mirror(ctx context.Context, b *stagedRepo, name string, fetch bool) *git.Repo {
	if d.mirrors == nil {
		return nil
	}
	i := slices.IndexFunc(b.settings, func(s git.Setting) bool { return s.Key == "remote."+name+".url" })
	url := b.settings[i].Value
	silent := filepath.Join(d.home().State, "files", "silent-"+nofollow.SumOf([]byte(url))[:16])
	if info, err := os.Stat(silent); err == nil && time.Since(info.ModTime()) < silencePause {
		fetch = false
	}
	if last, _ := d.fetched.Load(url); fetch && (last == nil || time.Since(last.(time.Time)) > fetchPause) {
		limited, stop := context.WithTimeout(ctx, fetchPatience)
		defer stop()
		if _, _ = d.mirrors.Mirror(limited, b.Checkout(), name, url, true); limited.Err() != nil && ctx.Err() == nil {
			_, _ = d.home().Dir("files")
			_ = os.WriteFile(silent, []byte("\n"), 0o600) // without it, the next task waits too
		}
		d.fetched.Store(url, time.Now())
	}
	mirror, err := d.mirrors.Mirror(ctx, b.Checkout(), name, url, false)
	if err != nil {
		return nil
	}
	return mirror
}

func (b *stagedRepo) readMirror(ctx context.Context, mirror *git.Repo, remote string, main bool) error {
	refs, err := mirror.Refs(ctx, "refs/heads/", "refs/tags/")
	if err != nil || len(refs) == 0 {
		return err
	}
	prefix := "refs/remotes/" + remote + "/"
	b.reachable = append(b.reachable, prefix)
	for _, ref := range slices.Sorted(maps.Keys(refs)) {
		if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
			b.realTips, b.mirrored[prefix+branch] = append(b.realTips, refs[ref]), refs[ref]
		} else {
			b.realTags = append(b.realTags, refs[ref])
		}
	}
	if main {
		head, err := mirror.Head(ctx)
		b.policy = refs[head]
		return err
	}
	return nil
}

// supply gives the host the wanted objects and what they need, and nothing else.
func (b *stagedRepo) supply(ctx context.Context, to *git.Repo, wanted []string) error {
	present, err := to.PresentObjects(ctx, wanted)
	if err != nil || len(present) == len(wanted) {
		return err
	}
	wanted = slices.DeleteFunc(wanted, func(id string) bool { _, found := slices.BinarySearch(present, id); return found })
	return b.repo.CopySpan(ctx, git.Span{Wants: wanted, Haves: b.now.Tips()}, to, b.isPartial())
}

// followRemotes does for the remote-tracking branches that the task moved what
// a fetch would do. It takes their values from the mirror, never from the task.
// A failure costs nothing that the user's next fetch does not mend.
func (d *Door) followRemotes(ctx context.Context, s *stage) {
	for _, repo := range s.Repos {
		if len(repo.Tracking) == 0 {
			continue
		}
		b, err := openStagedRepo(ctx, s, repo)
		if err != nil || d.readHost(ctx, b, false) != nil {
			continue
		}
		var moves []git.Move
		for _, ref := range repo.Tracking {
			key := string(ref)
			if b.now[key] != b.mirrored[key] && slices.ContainsFunc(b.reachable, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				moves = append(moves, gitstate.NewMove(key, b.now[key], b.mirrored[key]))
			}
		}
		if b.supply(ctx, b.Checkout().Repo(), gitstate.WantedBy(moves)) == nil {
			_ = b.Checkout().ApplyMoves(ctx, "escrow: fetched in task "+s.Task, moves)
		}
	}
}
