package git

import (
	"bytes"
	"compress/zlib"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// A Writer adds a few small loose objects to a repository without starting git.
// They are not flushed to disk, so use it for what can be made again.
type Writer struct {
	dir    string
	sha256 bool
}

// packers are shared, since each takes over a megabyte.
var packers = sync.Pool{New: func() any {
	packer, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // fails only for a wrong level
	return packer
}}

// Writer returns a writer of objects whose ids have the same format as like.
func (r *Repo) Writer(like string) *Writer {
	return &Writer{dir: r.ObjectDir(), sha256: len(like) == 2*sha256.Size}
}

// Blob writes a file's content and returns its id.
func (w *Writer) Blob(content []byte) (string, error) { return w.Object("blob", content) }

// Tree writes a tree of entries that are in git's order.
func (w *Writer) Tree(entries ...Entry) (string, error) {
	var raw []byte
	for _, entry := range entries {
		id, err := hex.DecodeString(entry.ID)
		if err != nil {
			return "", err
		}
		raw = append(fmt.Appendf(raw, "%s %s\x00", strings.TrimPrefix(entry.Mode, "0"), entry.Name), id...)
	}
	return w.Object("tree", raw)
}

// Object writes an object of any type and returns its id.
func (w *Writer) Object(kind string, content []byte) (string, error) {
	id := objectID(w.sha256, kind, content)
	var packed bytes.Buffer
	packer := packers.Get().(*zlib.Writer)
	defer packers.Put(packer)
	packer.Reset(&packed)
	_, err := packer.Write(append(objectHeader(kind, content), content...))
	if err = errors.Join(err, packer.Close()); err == nil {
		err = w.place(filepath.Join(w.dir, id[:2], id[2:]), packed.Bytes())
	}
	if err != nil {
		return "", fmt.Errorf("cannot write an object: %w", err)
	}
	return id, nil
}

// place gives the file and its folder the access of the object folder, which a
// forge may share with a group.
func (w *Writer) place(path string, packed []byte) error {
	if stored, err := os.ReadFile(path); err == nil && bytes.Equal(stored, packed) {
		return nil
	}
	store, err := os.Stat(w.dir)
	if err != nil {
		return err
	}
	if os.Mkdir(filepath.Dir(path), 0o700) == nil {
		if err := os.Chmod(filepath.Dir(path), store.Mode()); err != nil {
			return err
		}
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "tmp_obj_")
	if err != nil {
		return err
	}
	_, err = draft.Write(packed)
	if err = errors.Join(err, draft.Chmod(store.Mode()&0o444), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return err
}
