package overlay

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/stored"
)

const stageVersion = 2

// A manifest lists all that a task changes. Its digest is the action's
// content, and binds each file by SHA-256 and each git object by id.
type manifest struct {
	Version int    `json:"version"`
	Task    string `json:"task"`
	Run     string `json:"run"`
	Failed  bool   `json:"failed,omitempty"`
	Review  bool   `json:"review,omitempty"`
	Live    bool   `json:"live,omitempty"`
	// InPlace means that its files were in the checkout already, as only in version 1.
	InPlace bool `json:"in_place,omitempty"`
	// Checkout is the checkout's id, by which it is found if it is moved.
	Checkout string `json:"checkout,omitempty"`

	Areas  []area        `json:"areas"`            // the work tree, then any others
	Repos  []*repoChange `json:"repos"`            // the checkout, then nested ones, outer before inner
	Nested []text.Raw    `json:"nested,omitempty"` // folders that the task makes into repositories

	Aliases []alias `json:"aliases,omitempty"` // as the task found them

	// Earlier has files that a live task has changed before: as it found them, and as they last landed.
	Earlier []entry `json:"earlier,omitempty"`

	// Destroys lists the paths at which the only copy of the user's work would be lost.
	Destroys []text.Raw `json:"destroys,omitempty"`

	// Known says where secrets are that the task read. Their values end with the run.
	Known []knownSecret `json:"known,omitempty"`
}

// An area is a folder and the changes below it.
type area struct {
	Root    text.Raw `json:"root"`
	Entries []entry  `json:"entries"`
	// Beside marks the checkout's parent, where a task can only add names.
	Beside bool `json:"beside,omitempty"`
	// Trees marks the files of a git directory that make added folders its work trees.
	Trees bool `json:"trees,omitempty"`
}

type knownSecret struct {
	Path   text.Raw     `json:"path"`
	Secret facts.Secret `json:"secret"`
}

// A repoChange is what a task does to the git state of one repository.
type repoChange struct {
	Path text.Raw `json:"path"`
	gitstate.Place
	Shallow string `json:"shallow,omitempty"` // for a new repository, the commits that its history stops at

	Moves    []git.Move     `json:"moves,omitempty"`
	Tracking []text.Raw     `json:"tracking,omitempty"` // remote-tracking branches to bring up to date
	Reflog   []git.LogEntry `json:"reflog,omitempty"`
	// Stranded means that the reflog holds a commit which the checkout lacks.
	Stranded bool       `json:"stranded,omitempty"`
	Trees    []workTree `json:"trees,omitempty"` // those that the task adds

	// Where HEAD was when the task began, and where the task left it.
	Head       text.Raw `json:"head"`
	HeadCommit string   `json:"head_commit"`
	EndHead    text.Raw `json:"end_head"`
	EndCommit  string   `json:"end_commit"`

	Unfinished []string `json:"unfinished,omitempty"`
	Problem    string   `json:"problem,omitempty"` // why its state could not be read
}

// A workTree is one that "git worktree add" made.
type workTree struct {
	Path   text.Raw   `json:"path"`
	Dir    text.Raw   `json:"dir"` // its folder in the git directory
	Commit string     `json:"commit"`
	Staged []git.Move `json:"staged,omitempty"` // where its index differs from that commit
}

// wanted returns the objects that some moves need, with those of the reflog and the added work trees.
func (r *repoChange) wanted(moves []git.Move) []string {
	moves = slices.Clone(moves)
	for _, entry := range r.Reflog {
		moves = append(moves, gitstate.NewMove(git.KeyHead, "", entry.ID))
	}
	for _, tree := range r.Trees {
		moves = append(append(moves, gitstate.NewMove(git.KeyHead, "", tree.Commit)), tree.Staged...)
	}
	return gitstate.WantedBy(moves)
}

func (m *manifest) root() string { return string(m.Areas[0].Root) }

// prefix returns what makes a path of an area one that starts at the checkout.
func (a area) prefix() string {
	if a.Beside {
		return "../"
	}
	return ""
}

// isInterim reports whether it is a part of a task's changes, which can land while the task runs.
func (m *manifest) isInterim() bool { return m.Run == "" }

// isEmpty reports whether there is nothing to propose.
func (m *manifest) isEmpty() bool {
	for _, a := range m.Areas {
		if len(a.Entries) > 0 {
			return false
		}
	}
	for _, repo := range m.Repos {
		if len(repo.Moves)+len(repo.Unfinished) > 0 || repo.Problem != "" || repo.Stranded {
			return false
		}
	}
	return len(m.Nested) == 0
}

// repoOf returns the position of the innermost repository that a path is in.
func (m *manifest) repoOf(name string) int {
	i := len(m.Repos) - 1
	for i > 0 && (name == string(m.Repos[i].Path) || !nofollow.Under(name, string(m.Repos[i].Path))) {
		i--
	}
	return i
}

// A stage is a folder with a manifest, the content of its files in one data
// file, and each repository's new objects.
type stage struct {
	manifest
	dir    string
	digest string
	target text.Raw // the checkout, where it was when the stage was made
	data   *os.File
}

func openStage(dir string) (*stage, error) {
	name := filepath.Join(dir, "manifest.json")
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("cannot read the stage: %w", err)
	}
	s := &stage{dir: dir, digest: nofollow.SumOf(content)}
	if err := stored.DecodeJSON(name, content, &s.manifest, stageVersion); err != nil {
		return nil, err
	}
	if len(s.Areas) == 0 || len(s.Repos) == 0 {
		return nil, nofollow.ErrDamaged
	}
	s.target = s.Areas[0].Root
	s.data, err = os.Open(filepath.Join(dir, "data"))
	return s, err
}

func (s *stage) close() { _ = s.data.Close() }

func (s *stage) save() error {
	return stored.WriteJSON(filepath.Join(s.dir, "manifest.json"), s.manifest, false)
}

func (s *stage) action(actor facts.Actor) ledger.Action {
	return ledger.Action{Kind: facts.KindFiles, Actor: actor, Repo: s.target, Target: s.target, Content: s.digest}
}

// proposal proposes a stage with that name, in the place of what waits under a key.
func (s *stage) proposal(name, replaceKey string, actor facts.Actor) boundary.Proposal {
	noted, _ := json.Marshal(detail{Run: s.Run}) // it holds only a string
	return boundary.Proposal{Action: s.action(actor), Task: s.Task, ReplaceKey: replaceKey, Stage: name, Detail: noted}
}

// copyTo fills an empty folder with the stage as it is on disk.
func (s *stage) copyTo(dir string) error {
	parts, err := os.ReadDir(s.dir)
	for _, part := range parts {
		err = errors.Join(err, nofollow.Duplicate(filepath.Join(s.dir, part.Name()), filepath.Join(dir, part.Name())))
	}
	return err
}

func (s *stage) repoDir(repo *repoChange) string {
	return filepath.Join(s.dir, "repo-"+nofollow.SumOf([]byte(repo.Path))[:12])
}

func (s *stage) makeRepoDir(repo *repoChange) error {
	return os.MkdirAll(filepath.Join(s.repoDir(repo), "objects", "pack"), 0o700)
}

// content returns a stored file, unchecked. One that is not stored reads as empty.
func (s *stage) content(n *nofollow.Node) *io.SectionReader {
	if n == nil || !n.Stored {
		return io.NewSectionReader(s.data, 0, 0)
	}
	return io.NewSectionReader(s.data, n.Offset, n.Size)
}

func (s *stage) verify(n *nofollow.Node) error {
	if n == nil || !n.Stored {
		return nil
	}
	if sum, err := nofollow.CopySummed(io.Discard, s.content(n), n.Size); err != nil || sum != n.Sum {
		return nofollow.ErrDamaged
	}
	return nil
}

// A dataWriter appends files to a stage's data.
type dataWriter struct {
	*bufio.Writer
	file   *os.File
	out    *nofollow.Writer
	offset int64
}

// appendData opens a stage's data for more files. It must be closed.
func appendData(dir string) (*dataWriter, error) {
	file, err := os.OpenFile(filepath.Join(dir, "data"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	d := &dataWriter{file: file, out: nofollow.NewWriter(file)}
	d.Writer = bufio.NewWriterSize(d.out, 1<<20)
	d.offset, err = file.Seek(0, io.SeekEnd)
	return d, err
}

func (d *dataWriter) Write(p []byte) (int, error) {
	n, err := d.Writer.Write(p)
	d.offset += int64(n)
	return n, err
}

// finish writes out what is buffered.
func (d *dataWriter) finish() error { return errors.Join(d.Flush(), d.out.Flush()) }

// store adds the content of n, which write gives, and notes in n where it is.
func (d *dataWriter) store(n *nofollow.Node, write func(io.Writer) (sum string, err error)) error {
	offset := d.offset
	d.out.Holes = n.Sparse
	sum, err := write(struct{ io.Writer }{d})
	if err == nil {
		n.Stored, n.Offset, n.Sum = true, offset, sum
	}
	return err
}

// node stores content, and returns a node for it.
func (d *dataWriter) node(perm uint32, content []byte) (*nofollow.Node, error) {
	n := &nofollow.Node{Kind: nofollow.File, Perm: perm, Size: int64(len(content))}
	return n, d.store(n, func(w io.Writer) (string, error) { return nofollow.CopySummed(w, bytes.NewReader(content), n.Size) })
}
