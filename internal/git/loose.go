package git

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Starting git costs more than reading a small push, whose objects and refs are
// each a file of their own. What is here reads such files. It gives no error:
// whatever it cannot read with certainty is left to git.

// looseBytes is how much one reader unpacks by itself. Past that, git is faster.
const looseBytes = 1 << 20

// looseObjects reads the loose objects in some folders.
type looseObjects struct {
	dirs []string
	left int64 // of looseBytes
}

// find takes an id, alone or with the suffix "^{commit}" or "^{tree}". It follows no tag.
func (l *looseObjects) find(name string) (object Object, content []byte, ok bool) {
	id, suffix, hasSuffix := strings.Cut(name, "^")
	if object, content, ok = l.read(id); ok && suffix == "{tree}" && object.Type == "commit" {
		first, _, _ := bytes.Cut(content, []byte("\n"))
		tree, isTree := bytes.CutPrefix(first, []byte("tree "))
		object, content, ok = l.read(string(tree))
		ok = ok && isTree
	}
	return object, content, ok && (!hasSuffix || suffix == "{"+object.Type+"}")
}

func (l *looseObjects) read(id string) (Object, []byte, bool) {
	if !IsID(id) {
		return Object{}, nil, false
	}
	for _, dir := range l.dirs {
		if file, ok := openPlain(filepath.Join(dir, id[:2], id[2:])); ok {
			defer file.Close()
			return l.unpack(id, file)
		}
	}
	return Object{}, nil, false
}

// unpackers are shared, since each takes some 40 kB.
var unpackers sync.Pool

// unpack accepts only content that has the id.
func (l *looseObjects) unpack(id string, file io.Reader) (object Object, content []byte, ok bool) {
	var err error
	packed := io.LimitReader(file, looseBytes)
	unpacker, reused := unpackers.Get().(io.Reader)
	if reused {
		err = unpacker.(zlib.Resetter).Reset(packed, nil)
	} else {
		unpacker, err = zlib.NewReader(packed)
	}
	if err != nil {
		return object, nil, false
	}
	defer unpackers.Put(unpacker)
	raw := bufio.NewReaderSize(unpacker, 32)
	header, err := raw.ReadSlice(0)
	kind, digits, _ := strings.Cut(strings.TrimSuffix(string(header), "\x00"), " ")
	size, badSize := strconv.ParseInt(digits, 10, 64)
	if err != nil || badSize != nil || size < 0 || size > l.left || kind != "commit" && kind != "tree" && kind != "blob" {
		return object, nil, false
	}
	l.left -= size
	content = make([]byte, size)
	_, err = io.ReadFull(raw, content)
	if _, end := raw.ReadByte(); err != nil || !errors.Is(end, io.EOF) {
		return object, nil, false
	}
	return Object{ID: id, Type: kind, Size: size}, content, objectID(len(id) == 2*sha256.Size, kind, content) == id
}

// objectID returns the id that content has as an object of that type.
func objectID(isSHA256 bool, kind string, content []byte) string {
	hash := sha1.New()
	if isSHA256 {
		hash = sha256.New()
	}
	hash.Write(objectHeader(kind, content))
	hash.Write(content)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func objectHeader(kind string, content []byte) []byte {
	return fmt.Appendf(nil, "%s %d\x00", kind, len(content))
}

// openPlain opens a regular file. It follows no symlink, and waits for no pipe.
func openPlain(path string) (*os.File, bool) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, false
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, false
	}
	return file, true
}

// Tip returns the id of the ref with that full name, or "" if there is none.
func (r *Repo) Tip(ctx context.Context, ref string) (string, error) {
	if !ValidRef(ref) {
		return "", fmt.Errorf("not a ref's name: %q", ref)
	}
	// A ref's own file overrules packed-refs.
	if file, ok := openPlain(filepath.Join(r.Dir, ref)); ok {
		defer file.Close()
		line, _ := io.ReadAll(io.LimitReader(file, 2*sha256.Size+2))
		if id, whole := strings.CutSuffix(string(line), "\n"); whole && IsID(id) {
			if _, _, exists := r.looseObjects().read(id); exists {
				return id, nil
			}
		}
	}
	refs, err := r.Refs(ctx, ref)
	return refs[ref], err
}

func (r *Repo) looseObjects() *looseObjects {
	return &looseObjects{dirs: append([]string{r.ObjectDir()}, r.alternates...), left: looseBytes}
}
