package git

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
)

// ObjectsBetween returns the objects that the tips reach and the others do not,
// each with a path that it has, if any. Ids that the repository lacks are ignored.
func (r *Repo) ObjectsBetween(ctx context.Context, tips, others []string) (map[string]string, error) {
	return listObjects(ctx, r.git("rev-list"), tips, others)
}

// ObjectsBeyond is ObjectsBetween from every ref, reflog and index of a checkout and its linked worktrees.
func (c *Checkout) ObjectsBeyond(ctx context.Context, others []string) (map[string]string, error) {
	return listObjects(ctx, c.inert("rev-list", "--all", "--reflog", "--indexed-objects"), nil, others)
}

func listObjects(ctx context.Context, list call, tips, others []string) (map[string]string, error) {
	var revisions strings.Builder
	for prefix, ids := range map[string][]string{"": tips, "^": others} {
		for _, id := range ids {
			if IsID(id) {
				revisions.WriteString(prefix + id + "\n")
			}
		}
	}
	list.args = append(list.args, "--objects", "--missing=allow-any", "--ignore-missing", "--stdin")
	list.stdin = strings.NewReader(revisions.String())
	out, err := list.output(ctx)
	objects := map[string]string{}
	for line := range strings.Lines(string(out)) {
		if id, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); IsID(id) {
			objects[id] = path
		}
	}
	return objects, err
}

// BlobID returns the id that content has as a blob.
func (c *Checkout) BlobID(content []byte) string {
	return objectID(c.Format == "sha256", "blob", content)
}

// An ObjectFile is a loose object or a pack.
type ObjectFile struct {
	Path string
	// Dated is the file whose times say when it arrived. Git touches a pack
	// whenever it is given one of its objects again, but not the pack's index.
	Dated string
}

// ObjectFiles returns the files that hold each of some objects. It opens none of them.
func (r *Repo) ObjectFiles(ids []string) (map[string][]ObjectFile, error) {
	files, dir := map[string][]ObjectFile{}, r.ObjectDir()
	for _, id := range ids {
		loose := filepath.Join(dir, id[:2], id[2:])
		if _, err := os.Lstat(loose); err == nil {
			files[id] = []ObjectFile{{loose, loose}}
		}
	}
	entries, err := os.ReadDir(filepath.Join(dir, "pack"))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		name := filepath.Join(dir, "pack", entry.Name())
		if stem, isIndex := strings.CutSuffix(name, ".idx"); isIndex {
			err := findInIndex(name, ids, func(id string) { files[id] = append(files[id], ObjectFile{stem + ".pack", name}) })
			if err != nil {
				return nil, fmt.Errorf("cannot read the pack index %q: %w", name, err)
			}
		}
	}
	return files, nil
}

// findInIndex calls found with each of the ids that a pack's index lists.
func findInIndex(name string, ids []string, found func(id string)) error {
	index, err := os.Open(name)
	if err != nil {
		return err
	}
	defer index.Close()
	// A signature and the version, then how many ids start with each byte or a lower one.
	const signature = "\xfftOc\x00\x00\x00\x02"
	head := make([]byte, len(signature)+256*4)
	if _, err := index.ReadAt(head, 0); err != nil || !bytes.HasPrefix(head, []byte(signature)) {
		return errors.New("it is not of version 2")
	}
	upTo := func(first int) int {
		if first < 0 {
			return 0
		}
		return int(binary.BigEndian.Uint32(head[len(signature)+first*4:]))
	}
	for _, id := range ids {
		raw, _ := hex.DecodeString(id)
		listed, from := make([]byte, len(raw)), upTo(int(raw[0])-1)
		_, has := sort.Find(upTo(int(raw[0]))-from, func(i int) int {
			if _, failed := index.ReadAt(listed, int64(len(head)+(from+i)*len(raw))); failed != nil {
				err = failed
			}
			return bytes.Compare(raw, listed)
		})
		if has {
			found(id)
		}
	}
	return err
}

// Alternates lists the object folders that one borrows from, directly or not.
func Alternates(objects string) []string {
	dirs := []string{objects}
	for i := 0; i < len(dirs) && i < 100; i++ {
		listed, _ := os.ReadFile(filepath.Join(dirs[i], "info/alternates"))
		for line := range strings.Lines(string(listed)) {
			line = strings.TrimSpace(line)
			if dir := filepath.Clean(AbsoluteURL(line, dirs[i])); line != "" && line[0] != '#' && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs[1:]
}
