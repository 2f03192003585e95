package review

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const (
	commitsListed = 20
	// The cache holds this many pieces in all, besides its latest outline.
	cachedPieces = 100_000
	// An outline counts as this many pieces more, for what else it holds.
	outlineWeight = 500
)

// An outline is what a page needs of an action, short of the content of its
// files. It never changes, so the pages of one diff share it.
type outline struct {
	Update      *facts.Update
	Run         *facts.Task
	Conflicts   []facts.Conflict
	Commits     []commitRow
	CommitCount int
	TagMessage  string
	FileCount   int // of the net diff
	Effects     effects

	pieces   []piece
	pieceOf  map[int]int // by the index of a finding
	unlisted error       // why there are no pieces
}

// A piece is one part of what a person reads: the preview's text, its reply, or a file.
type piece struct {
	change.File
	Commit string // set for a change that the net diff hides

	isText, isReply bool
	withheld        bool
	findings        []int
}

// Paths is the value that leaves the file out, or "" if that cannot be done by its path.
func (p piece) Paths() string {
	name := strings.Replace(p.Path, "(beside)/", "../", 1)
	if p.isText || strings.HasPrefix(name, "(") {
		return ""
	}
	return strings.TrimSpace(url.QueryEscape(name) + " " + url.QueryEscape(p.OldPath))
}

type commitRow struct {
	facts.Commit
	Body   string
	Hidden int // its changes that the net diff hides
	First  int // the piece of the first of them
}

type outlineCache struct {
	mu     sync.Mutex
	kept   map[string]*outline
	pieces int
}

func (c *outlineCache) get(key string) *outline {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kept[key]
}

func (c *outlineCache) put(key string, o *outline) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kept == nil || c.pieces > cachedPieces {
		c.kept, c.pieces = map[string]*outline{}, 0
	}
	c.kept[key], c.pieces = o, c.pieces+outlineWeight+len(o.pieces)
}

// outline returns an action's outline. With no preview, it has no pieces.
func (s *Server) outline(ctx context.Context, r *ledger.Record, preview *boundary.Preview) (*outline, error) {
	if preview == nil {
		preview = &boundary.Preview{}
	}
	key := fmt.Sprintln(r.ID, r.Input, r.Findings, preview.Repo != nil, preview.Base, preview.Tip, preview.Text != "", preview.Reply != "")
	if o := s.outlines.get(key); o != nil {
		return o, nil
	}
	o := &outline{}
	var files []change.File
	var listing sync.WaitGroup
	if preview.Repo != nil {
		listing.Go(func() { files, o.unlisted = change.Diff(ctx, preview.Repo, preview.Base, preview.Tip, s.diffOptions()) })
	}
	in, err := s.b.Ledger().Outline(ctx, cmp.Or(r.Abridged, r.Input))
	if listing.Wait(); err != nil {
		return nil, err
	}
	o.Update, o.Run, o.FileCount, o.Effects = in.Update, in.Task, len(files), effectsOf(in, r.Findings)
	if in.Files != nil {
		for _, file := range files {
			if strings.HasPrefix(file.Path, "(yours)/") { // shown beside the change, and no part of it
				o.FileCount--
			}
		}
		o.Conflicts = in.Files.Conflicts
	}
	if preview.Text != "" {
		o.pieces = []piece{{isText: true}}
	}
	if preview.Reply != "" {
		o.pieces = append(o.pieces, piece{isText: true, isReply: true})
	}
	if preview.Repo != nil && o.unlisted == nil {
		o.addFiles(in, r.Findings, files)
		o.placeFindings(in, r.Findings)
	}
	o.addCommits(in.Commits)
	if o.addMessages(ctx, preview); o.unlisted == nil {
		s.outlines.put(key, o)
	}
	return o, nil
}

func (s *Server) diffOptions() change.Options { return change.Options{Limits: s.b.Settings().Limits} }

// addFiles puts first what findings name, and last the other changes of single
// commits to paths that the net diff lacks: they land too, in the history.
func (o *outline) addFiles(in *facts.Input, findings []facts.Finding, files []change.File) {
	withheld, listed := display.Unmaskable(in), make(map[string]bool, len(files))
	o.pieces = slices.Grow(o.pieces, len(files))
	add := func(file change.File, commit string) {
		o.pieces = append(o.pieces, piece{File: file, Commit: commit, withheld: withheld[file.Path]})
	}
	for _, c := range display.Buried(in, findings) {
		add(display.FileOf(c), c.Commit)
		listed[string(c.Path)] = true
	}
	for _, file := range display.FindingsFirst(files, findings) {
		add(file, "")
		listed[file.Path], listed[file.OldPath] = true, true
	}
	for _, c := range in.Changes {
		if c.Commit != "" && !listed[string(c.Path)] {
			add(display.FileOf(c), c.Commit)
		}
	}
}

// placeFindings gives each finding to the piece whose lines it counts: the one
// with its commit's content, else its path's last.
func (o *outline) placeFindings(in *facts.Input, findings []facts.Finding) {
	type version struct {
		path   text.Raw
		commit string
	}
	pieces, blobs := map[text.Raw][]int{}, map[version]string{}
	for _, f := range findings {
		pieces[f.Path] = nil
	}
	for i, p := range o.pieces {
		if earlier, named := pieces[text.Raw(p.Path)]; named && !p.isText {
			pieces[text.Raw(p.Path)] = append(earlier, i)
		}
		if earlier, named := pieces[text.Raw(p.OldPath)]; named && p.OldPath != "" {
			pieces[text.Raw(p.OldPath)] = append(earlier, i)
		}
	}
	for _, c := range in.Changes {
		if _, named := pieces[c.Path]; named {
			blobs[version{c.Path, c.Commit}] = c.NewBlob
		}
	}
	o.pieceOf = map[int]int{}
	for i, f := range findings {
		for _, at := range pieces[f.Path] {
			if o.pieceOf[i] = at; f.Commit != "" && o.pieces[at].NewBlob == blobs[version{f.Path, f.Commit}] {
				break
			}
		}
		if at, placed := o.pieceOf[i]; placed {
			o.pieces[at].findings = append(o.pieces[at].findings, i)
		}
	}
}

// addCommits lists the latest commits, and earlier ones whose changes are hidden.
func (o *outline) addCommits(commits []facts.Commit) {
	hidden := map[string]commitRow{}
	for i, p := range slices.Backward(o.pieces) {
		if p.Commit != "" {
			hidden[p.Commit] = commitRow{Hidden: hidden[p.Commit].Hidden + 1, First: i}
		}
	}
	o.CommitCount = len(commits)
	for i, c := range commits {
		row := hidden[c.ID]
		if row.Commit = c; i >= len(commits)-commitsListed || row.Hidden > 0 && len(o.Commits) < commitsListed {
			o.Commits = append(o.Commits, row)
		}
	}
}

// addMessages adds the bodies of the listed commits, and an annotated tag's text.
func (o *outline) addMessages(ctx context.Context, preview *boundary.Preview) {
	var listed []facts.Commit
	for _, row := range o.Commits {
		listed = append(listed, row.Commit)
	}
	messages := display.Messages(ctx, preview, o.Update, listed)
	for i, row := range o.Commits {
		o.Commits[i].Body = messages[row.ID]
	}
	if o.Update != nil && o.Update.Type == "tag" {
		o.TagMessage = messages[o.Update.New]
	}
}
