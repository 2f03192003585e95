package overlay

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
	"example.com/git-escrow/policies/data"
)

var buildOutput = sync.OnceValue(func() [][]string { return data.Table("build_output") })

// isBuildOutput reports whether an untracked path is named like something that a tool makes.
func isBuildOutput(name string, ignored bool) bool {
	if strings.HasPrefix(path.Base(name), ".env") && !strings.Contains(name, "node_modules/") {
		return false
	}
	for part := range strings.SplitSeq(strings.ToLower(name), "/") {
		for _, row := range buildOutput() {
			if matched, _ := path.Match(row[1], part); matched && (ignored || row[0] == "always") {
				return true
			}
		}
	}
	return false
}

// A lossCheck looks for the user's uncommitted work among what a task changes in one repository.
type lossCheck struct {
	*stager
	found   *foundRepo
	head    git.Tree // as the task found it
	unclean map[string]bool

	kept      map[string]string // the objects that the task's commits and stashes hold
	committed map[string]bool   // the paths that they have them at
	reset     bool              // the task ran "git reset"
}

// findDestroyed marks the entries that hold the user's work, and lists those at
// which the task leaves no copy of it. An edit goes on from that work, and is no loss.
func (g *stager) findDestroyed() error {
	entries, checks := g.stage.Areas[0].Entries, map[*startRepo]*lossCheck{}
	made := map[string]bool{} // the sums of the new contents, and the names of the new files
	for _, a := range g.stage.Areas {
		for _, e := range a.Entries {
			if e.New.Is(nofollow.File) {
				made[e.New.Sum], made["/"+path.Base(string(e.Path))] = true, made["/"+path.Base(string(e.Path))] || e.Old == nil && !e.Ignored
			}
		}
	}
	byTasks := sync.OnceValue(func() map[string]bool { return writtenByTasks(g.door.home()) })
	for i := range entries {
		e, name := &entries[i], string(entries[i].Path)
		if e.Old.Is(nofollow.Repository) && !isBuildOutput(path.Dir(name), true) && g.hasOwnCommits(path.Dir(name)) {
			g.stage.Destroys = append(g.stage.Destroys, e.Path)
		}
		if !e.Old.Is(nofollow.File) || e.Old.Size == 0 {
			continue
		}
		repo := g.startOf(name)
		if checks[repo] == nil {
			var err error
			if checks[repo], err = g.newLossCheck(repo); err != nil {
				return err
			}
		}
		c := checks[repo]
		if !c.isUncommitted(e) || byTasks()[writtenKey(name, e.Old.Sum)] {
			continue
		}
		old, _ := g.startContent(name)
		ids := storedIDs(c.like(), e.Old, c.oldContent(e, old))
		if e.Users = !slices.Contains(ids, c.headEntry(name).ID) && !isProgram(old, e); !e.Users || made[e.Old.Sum] || e.New == nil && made["/"+path.Base(name)] {
			continue
		}
		if lost, err := c.isLost(e, old, ids); err != nil {
			return err
		} else if lost {
			g.stage.Destroys = append(g.stage.Destroys, e.Path)
		}
	}
	markMoved(entries)
	return nil
}

// markMoved marks the entries to which the task has moved the user's work.
func markMoved(entries []entry) {
	users := map[string]bool{} // the sums of that work, and the names of the files that are gone
	for _, e := range entries {
		if base := "/" + path.Base(string(e.Path)); e.Users {
			users[e.Old.Sum], users[base] = true, users[base] || e.New == nil
		}
	}
	for i, e := range entries {
		entries[i].Users = e.Users || e.New.Is(nofollow.File) && (users[e.New.Sum] || users["/"+path.Base(string(e.Path))])
	}
}

// hasOwnCommits reports whether a nested repository has work that none of its remotes has.
func (g *stager) hasOwnCommits(dir string) bool {
	repo := g.copy.RepoOf(dir + "/")
	if repo.Path != dir || !nofollow.Under(repo.CommonDir, dir) {
		return false
	}
	base := g.copy.Base(repo)
	state, err := base.LocalState(g.ctx)
	var span git.Span
	for key, id := range state {
		if gitstate.IsTracking(key) {
			span.Haves = append(span.Haves, id)
		} else if gitstate.IsBranch(key) || key == git.KeyStashes {
			span.Wants = append(span.Wants, tipsBefore(key, id)...)
		}
	}
	own, spanErr := base.Repo().SpanCommits(g.ctx, span)
	return len(own) > 0 || errors.Join(err, spanErr) != nil
}

func (g *stager) newLossCheck(repo *startRepo) (c *lossCheck, err error) {
	c = &lossCheck{stager: g, unclean: map[string]bool{}}
	c.found = g.found.repos[slices.IndexFunc(g.found.repos, func(r *foundRepo) bool { return r.start == repo })]
	for _, name := range repo.Unclean {
		c.unclean[path.Join(repo.Path, name)] = true
	}
	c.head, err = g.objectsOf(repo).Tree(repo.state.HeadCommit())
	return c, err
}

// like is an id in the repository's format.
func (c *lossCheck) like() string {
	if c.found.start.Format == "sha256" {
		return strings.Repeat("0", 64)
	}
	return strings.Repeat("0", 40)
}

func (c *lossCheck) headEntry(name string) git.Entry {
	e, _ := c.head.Stat(nofollow.Relative(name, c.found.path))
	return e
}

// isUncommitted reports whether a file may have held, at the task's start, what no commit has.
func (c *lossCheck) isUncommitted(e *entry) bool {
	name := string(e.Path)
	staged := c.found.start.state[git.KeyIndex+nofollow.Relative(name, c.found.path)]
	if staged == "" {
		return !isBuildOutput(name, e.Ignored)
	}
	if git.IndexEntries(staged)[0].Stage != "0" {
		old, _ := c.startContent(name)
		return !bytes.Contains(old, []byte("\n=======")) // with its markers it is git's work
	}
	return c.unclean[name] || c.copy.Tree.Find(name).Synced() || git.IndexEntries(staged)[0].ID != c.headEntry(name).ID
}

func (c *lossCheck) oldContent(e *entry, small []byte) io.Reader {
	if small != nil || !e.Old.Stored {
		return bytes.NewReader(small)
	}
	return io.NewSectionReader(c.data.file, e.Old.Offset, e.Old.Size)
}

// isProgram reports whether an ignored file is a compiled program.
func isProgram(content []byte, e *entry) bool {
	return e.Ignored && e.Old.Perm&0o100 != 0 && (content == nil || text.IsBinary(content[:min(len(content), 64)]))
}

// readKept finds out what git has of the task's work.
func (c *lossCheck) readKept() error {
	c.kept, c.committed = map[string]string{}, map[string]bool{}
	i := slices.IndexFunc(c.stage.Repos, func(r *repoChange) bool { return string(r.Path) == c.found.path })
	b, err := openStagedRepo(c.ctx, c.stage, c.stage.Repos[i])
	if err != nil || c.found.now == nil {
		return err
	}
	haves, err := b.repo.PresentObjects(c.ctx, c.found.start.state.Tips())
	if err != nil {
		return err
	}
	moves := slices.DeleteFunc(slices.Clone(b.Moves), func(m git.Move) bool { return strings.HasPrefix(string(m.Key), git.KeyIndex) })
	if c.kept, err = b.repo.SpanObjects(c.ctx, git.Span{Wants: gitstate.WantedBy(moves), Haves: haves}); err != nil {
		return err
	}
	for _, name := range c.kept {
		c.committed[path.Join(c.found.path, name)] = true
	}
	c.reset = slices.ContainsFunc(b.Reflog, func(e git.LogEntry) bool { return strings.HasPrefix(string(e.Message), "reset: ") })
	return nil
}

// isLost reports whether nothing is left of the user's work in a file. Git may store that as any of ids.
func (c *lossCheck) isLost(e *entry, old []byte, ids []string) (bool, error) {
	if c.kept == nil {
		if err := c.readKept(); err != nil {
			return false, err
		}
	}
	name, key := string(e.Path), git.KeyIndex+nofollow.Relative(string(e.Path), c.found.path)
	staged := c.found.start.state[key]
	if c.found.State != nil {
		staged = c.found.State[key]
	}
	if slices.ContainsFunc(ids, func(id string) bool { _, kept := c.kept[id]; return kept || strings.Contains(staged, id) }) {
		return false, nil
	}
	// A commit of this path has what became of the work, unless a reset came first.
	carried := c.committed[name] && !c.reset
	if !e.New.Is(nofollow.File) || e.New.Size == 0 {
		return !carried, nil
	}
	content := io.NewSectionReader(c.data.file, e.New.Offset, e.New.Size)
	older, err := c.found.start.base.Repo().PresentObjects(c.ctx, storedIDs(c.like(), e.New, content))
	if len(older) > 0 || err != nil {
		return !carried, err
	}
	if !c.reset && !strings.HasPrefix(path.Base(name), ".env") || old == nil || e.New.Size > workspace.MaxMerged {
		return false, nil
	}
	now, err := io.ReadAll(io.NewSectionReader(content, 0, e.New.Size))
	base, _ := c.head.ReadFile(nofollow.Relative(name, c.found.path), workspace.MaxMerged)
	return hasNoLineOf(now, old, base), err
}

// hasNoLineOf reports whether old has added lines to base, and now has none of
// them. A line that sets a name counts for that name.
func hasNoLineOf(now, old, base []byte) bool {
	linesOf := func(content []byte) map[string]bool {
		lines := map[string]bool{}
		for line := range bytes.Lines(content) {
			name, _, _ := bytes.Cut(line, []byte("="))
			if base != nil {
				name = line
			}
			lines[string(bytes.TrimSpace(name))] = true
		}
		return lines
	}
	has, had, added := linesOf(now), linesOf(base), false
	for line := range linesOf(old) {
		if line != "" && !had[line] {
			if added = true; has[line] {
				return false
			}
		}
	}
	return added
}

// writtenKey stands for a content at a path.
func writtenKey(name, sum string) string { return nofollow.SumOf([]byte(sum + name)) }

// writtenFile lists the keys of what tasks have put in checkouts, one on each
// line. Deleting those loses nothing of a person's.
func writtenFile(home config.Home) string { return filepath.Join(home.State, "files", "written") }

func writtenByTasks(home config.Home) map[string]bool {
	sums := map[string]bool{}
	file, err := os.Open(writtenFile(home))
	if err != nil {
		return sums
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		sums[lines.Text()] = lines.Text() != ""
	}
	return sums
}

// noteWritten adds what an applied plan has written. If it cannot, deleting that is asked about.
func (p *plan) noteWritten(home config.Home) {
	if p.stage.Version == 1 {
		return // it does not say which files hold the user's work
	}
	var lines strings.Builder
	for _, it := range p.areas[0] {
		if it.fate == replace && it.New.Is(nofollow.File) && !it.Users && it.merged == nil && !isBuildOutput(string(it.Path), it.Ignored) {
			lines.WriteString(writtenKey(string(it.Path), it.New.Sum) + "\n")
		}
	}
	if file, err := os.OpenFile(writtenFile(home), os.O_WRONLY|os.O_APPEND|os.O_CREATE, fs.FileMode(0o600)); err == nil {
		_, _ = file.WriteString(lines.String())
		_ = file.Close()
	}
}

// destroyed returns the listed paths that a plan still changes.
func (p *plan) destroyed() (paths []text.Raw) {
	listed := map[text.Raw]bool{}
	for _, name := range p.stage.Destroys {
		listed[name] = true
	}
	for _, it := range p.areas[0] {
		if listed[it.Path] && it.fate == replace {
			paths = append(paths, it.Path)
		}
	}
	return paths
}
