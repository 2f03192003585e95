package gitstate

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// An ExportRequest asks for the git state of one repository.
type ExportRequest struct {
	Root  text.Raw `json:"root"`
	New   bool     `json:"new"`   // the host lacks the repository
	Haves []string `json:"haves"` // the host has these and all that they reach
	// Logged is what its reflogs had at the task's start.
	Logged []git.LogEntry `json:"logged"`
}

// The answer to each request is frames: a type, a length of four bytes, and
// that many bytes. It ends with frameEnd, which holds the error if there was one.
const (
	frameState = 'S' // a key of the state, a NUL and its value
	frameLog   = 'L' // a new entry of a reflog, as JSON
	framePack  = 'P' // the next part of the pack
	frameEnd   = 'Z'

	maxFrame = 16 << 20

	// Keys that an export adds to the state.
	KeyFormat  = "format"
	KeyShallow = "shallow"
	KeyCommon  = "common" // for a work tree that the task added, the git directory that it shares
	KeyOther   = "other"  // the refs of other kinds, one on each line
)

// Export runs inside the sandbox, where git may read the task's settings. It
// answers the request on in with each repository's state and a pack.
func Export(ctx context.Context, in io.Reader, out io.Writer) error {
	var requests []ExportRequest
	if err := json.NewDecoder(in).Decode(&requests); err != nil {
		return fmt.Errorf("cannot read the request: %w", err)
	}
	w := bufio.NewWriterSize(out, 64<<10)
	for _, request := range requests {
		problem := ""
		if err := export(ctx, request, w); err != nil {
			problem = err.Error()
		}
		if _, err := (frames{w, frameEnd}).Write([]byte(problem)); err != nil {
			return err
		}
	}
	return w.Flush()
}

func export(ctx context.Context, request ExportRequest, w io.Writer) error {
	c, err := git.Find(ctx, string(request.Root))
	switch {
	case errors.Is(err, git.ErrNoRepository), err == nil && c.Root != string(request.Root):
		return errors.New("git does not take it for a repository")
	case err != nil:
		return err
	}
	state, err := c.LocalState(ctx)
	if err != nil {
		return err
	}
	log, err := c.Reflogs(ctx, state)
	if log = newEntries(log, request.Logged); err != nil {
		return err
	}
	if request.New && c.GitDir != c.CommonDir {
		// Its refs and reflogs come with the repository that it belongs to.
		state[KeyCommon], log = c.CommonDir, nil
	} else if request.New {
		request.Haves = nil
	}
	span, err := exportSpan(ctx, c, state, log, request)
	if err != nil {
		return err
	}
	other, err := c.OtherRefs(ctx)
	if err != nil {
		return err
	}
	shallow, _ := os.ReadFile(filepath.Join(c.CommonDir, "shallow"))
	state[KeyFormat], state[KeyShallow], state[KeyOther] = c.Format, string(shallow), strings.Join(other, "\n")
	for _, entry := range log {
		if err := json.NewEncoder(frames{w, frameLog}).Encode(entry); err != nil {
			return err
		}
	}
	for key, value := range state {
		if _, err := (frames{w, frameState}).Write([]byte(key + "\x00" + value)); err != nil {
			return err
		}
	}
	if len(span.Wants) == 0 {
		return nil
	}
	return c.Repo().PackSpan(ctx, span, frames{w, framePack})
}

// newEntries drops the entries that were there at the start, under any branch's name.
func newEntries(log, logged []git.LogEntry) []git.LogEntry {
	old := map[git.LogEntry]bool{}
	for _, entry := range logged {
		entry.Ref = ""
		old[entry] = true
	}
	return slices.DeleteFunc(log, func(entry git.LogEntry) bool { entry.Ref = ""; return old[entry] || entry.Message == usersReason })
}

// exportSpan returns the objects that the state and the reflogs need and the host lacks.
func exportSpan(ctx context.Context, c *git.Checkout, state git.LocalState, log []git.LogEntry, request ExportRequest) (span git.Span, err error) {
	covered := map[string]bool{}
	for _, id := range request.Haves {
		covered[id] = true
	}
	// The host takes its remote-tracking branches from the real remote.
	own := maps.Clone(state)
	maps.DeleteFunc(own, func(key, _ string) bool { return !request.New && IsTracking(key) })
	wanted := own.Tips()
	if state[KeyCommon] != "" {
		wanted = strings.Fields(state.HeadCommit())
	}
	for _, entry := range log {
		wanted = append(wanted, entry.ID)
	}
	objects := c.Repo().Objects(ctx)
	defer objects.Close()
	committed := map[string]bool{}
	head, err := objects.Tree(state.HeadCommit())
	if err == nil {
		err = head.Walk(".", func(_ string, e git.Entry) error { committed[e.ID] = true; return nil })
	}
	if err != nil {
		return span, err
	}
	for key, value := range state {
		if strings.HasPrefix(key, git.KeyIndex) {
			wanted = append(wanted, slices.DeleteFunc(blobsOf(value), func(id string) bool { return committed[id] })...)
		}
	}
	span.Wants = slices.DeleteFunc(wanted, func(id string) bool { return covered[id] })
	if len(span.Wants) > 0 {
		span.Haves, err = c.Repo().PresentObjects(ctx, request.Haves)
	}
	return span, err
}

// blobsOf returns the blobs that an index value needs.
func blobsOf(value string) []string {
	var ids []string
	for _, e := range git.IndexEntries(value) {
		if e.Mode != git.ModeSubmodule && e.Flag != git.FlagIntentToAdd {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// frames writes each piece as a frame of one type.
type frames struct {
	w    io.Writer
	kind byte
}

func (f frames) Write(piece []byte) (int, error) {
	if _, err := f.w.Write(binary.BigEndian.AppendUint32([]byte{f.kind}, uint32(len(piece)))); err != nil {
		return 0, err
	}
	return f.w.Write(piece)
}

// An Exported is one repository's part of an export. None of it is checked yet.
type Exported struct {
	State   git.LocalState
	Log     []git.LogEntry
	Pack    string // the file that holds it; empty for none
	Problem string
}

// ReadExport reads one repository's frames, and spools its pack to packFile.
func ReadExport(r io.Reader, packFile string) (Exported, error) {
	e := Exported{State: git.LocalState{}}
	pack, err := os.Create(packFile)
	if err != nil {
		return e, err
	}
	defer pack.Close()
	for head, stateSize := make([]byte, 5), 0; ; {
		if _, err := io.ReadFull(r, head); err != nil {
			return e, err
		}
		size := binary.BigEndian.Uint32(head[1:])
		if size > maxFrame || stateSize > 32*maxFrame {
			return e, errors.New("its answer is too large")
		}
		piece := make([]byte, size)
		if _, err := io.ReadFull(r, piece); err != nil {
			return e, err
		}
		switch head[0] {
		case frameState:
			key, value, _ := strings.Cut(string(piece), "\x00")
			e.State[key] = value
			stateSize += len(piece) + 64
		case frameLog:
			var entry git.LogEntry
			if err := json.Unmarshal(piece, &entry); err != nil {
				return e, errors.New("its answer makes no sense")
			}
			e.Log = append(e.Log, entry)
			stateSize += len(piece) + 64
		case framePack:
			if _, err := pack.Write(piece); err != nil {
				return e, err
			}
			e.Pack = packFile
		case frameEnd:
			e.Problem = string(piece[:min(len(piece), 500)])
			return e, nil
		default:
			return e, errors.New("its answer makes no sense")
		}
	}
}
