package overlay

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const stageVersion = 1

var errDamaged = errors.New("the stage is damaged: its content is not what was recorded")

// A manifest lists all that a task changes. Its digest is the action's
// content, and binds each file by SHA-256 and each git object by id.
type manifest struct {
	Version int    `json:"version"`
	Task    string `json:"task"`
	Run     string `json:"run"`
	Failed  bool   `json:"failed,omitempty"`
	Review  bool   `json:"review,omitempty"`
	InPlace bool   `json:"in_place,omitempty"`

	Areas  []area        `json:"areas"`            // the work tree, then any git directories
	Repos  []*repoChange `json:"repos"`            // the checkout, then nested ones, outer before inner
	Nested []text.Raw    `json:"nested,omitempty"` // folders that the task makes into repositories

	Aliases []alias `json:"aliases,omitempty"` // as the task found them

	// Known says where secrets are that the task read. Their values end with the run.
	Known []knownSecret `json:"known,omitempty"`
}

// An area is a folder and the changes below it.
type area struct {
	Root    text.Raw `json:"root"`
	Entries []entry  `json:"entries"`
}

type knownSecret struct {
	Path   text.Raw     `json:"path"`
	Secret facts.Secret `json:"secret"`
}

// A repoChange is what a task does to the git state of one repository.
type repoChange struct {
	Path text.Raw `json:"path"`
	repoPlace
	Shallow string `json:"shallow,omitempty"` // for a new repository, the commits that its history stops at

	Moves    []git.Move `json:"moves,omitempty"`
	Tracking []text.Raw `json:"tracking,omitempty"` // remote-tracking branches to bring up to date

	// Where HEAD was when the task began, and where the task left it.
	Head       text.Raw `json:"head"`
	HeadCommit string   `json:"head_commit"`
	EndHead    text.Raw `json:"end_head"`
	EndCommit  string   `json:"end_commit"`

	Unfinished []string `json:"unfinished,omitempty"`
	Problem    string   `json:"problem,omitempty"` // why its state could not be read
}

// A repoPlace says where a repository is on the host. A new one has only a format.
type repoPlace struct {
	Root      text.Raw `json:"root,omitempty"`
	GitDir    text.Raw `json:"git_dir,omitempty"`
	CommonDir text.Raw `json:"common_dir,omitempty"`
	Format    string   `json:"format"`
}

func placeOfCheckout(c *git.Checkout) repoPlace {
	return repoPlace{text.Raw(c.Root), text.Raw(c.GitDir), text.Raw(c.CommonDir), c.Format}
}

func (p repoPlace) isNew() bool { return p.GitDir == "" }

func (p repoPlace) checkout() *git.Checkout {
	return &git.Checkout{Root: string(p.Root), GitDir: string(p.GitDir), CommonDir: string(p.CommonDir), Format: p.Format}
}

func (m *manifest) root() string { return string(m.Areas[0].Root) }

// isEmpty reports whether there is nothing to propose.
func (m *manifest) isEmpty() bool {
	for _, a := range m.Areas {
		if len(a.Entries) > 0 {
			return false
		}
	}
	for _, repo := range m.Repos {
		if len(repo.Moves)+len(repo.Unfinished) > 0 || repo.Problem != "" {
			return false
		}
	}
	return len(m.Nested) == 0
}

// repoOf returns the position of the innermost repository that a path is in.
func (m *manifest) repoOf(name string) int {
	i := len(m.Repos) - 1
	for i > 0 && (name == string(m.Repos[i].Path) || !under(name, string(m.Repos[i].Path))) {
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
	data   *os.File
}

func openStage(dir string) (*stage, error) {
	name := filepath.Join(dir, "manifest.json")
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("cannot read the stage: %w", err)
	}
	s := &stage{dir: dir, digest: sumOf(content)}
	if err := decodeJSON(name, content, &s.manifest, stageVersion); err != nil {
		return nil, err
	}
	if len(s.Areas) == 0 || len(s.Repos) == 0 {
		return nil, errDamaged
	}
	s.data, err = os.Open(filepath.Join(dir, "data"))
	return s, err
}

func (s *stage) close() { _ = s.data.Close() }

func (s *stage) save() error {
	return writeJSON(filepath.Join(s.dir, "manifest.json"), s.manifest, false)
}

func (s *stage) action(actor facts.Actor) ledger.Action {
	root := s.Areas[0].Root
	return ledger.Action{Kind: facts.KindFiles, Actor: actor, Repo: root, Target: root, Content: s.digest}
}

func (s *stage) repoDir(repo *repoChange) string {
	return filepath.Join(s.dir, "repo-"+sumOf([]byte(repo.Path))[:12])
}

// content returns a stored file, unchecked. One that is not stored reads as empty.
func (s *stage) content(n *node) *io.SectionReader {
	if !n.Stored {
		return io.NewSectionReader(s.data, 0, 0)
	}
	return io.NewSectionReader(s.data, n.Offset, n.Size)
}

func (s *stage) verify(n *node) error {
	if n == nil || !n.Stored {
		return nil
	}
	if sum, err := copySummed(io.Discard, s.content(n), n.Size); err != nil || sum != n.Sum {
		return errDamaged
	}
	return nil
}

// A dataWriter appends files to a stage's data.
type dataWriter struct {
	*bufio.Writer
	offset int64
}

func (d *dataWriter) Write(p []byte) (int, error) {
	n, err := d.Writer.Write(p)
	d.offset += int64(n)
	return n, err
}

// store adds the content of n, which write gives, and notes in n where it is.
func (d *dataWriter) store(n *node, write func(io.Writer) (sum string, err error)) error {
	offset := d.offset
	sum, err := write(struct{ io.Writer }{d})
	if err == nil {
		n.Stored, n.Offset, n.Sum = true, offset, sum
	}
	return err
}
