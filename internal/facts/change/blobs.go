package change

import (
	"bytes"
	"io"
	"strings"

	"example.com/git-escrow/internal/git"
)

const (
	// maxWhole is the size up to which a blob is held in memory. A larger one is streamed.
	maxWhole = 2 << 20
	// maxCachedBlobs is half of the memory that blobs may take.
	maxCachedBlobs = 16 << 20
)

type blob struct {
	id      string
	size    int64
	content []byte // nil past maxWhole
}

// A blobCache keeps the blobs of the last commits, since one commit's new
// content is often the next one's old.
type blobCache struct {
	recent, older map[string]blob
	size          int
}

func (c *blobCache) get(id string) (blob, bool) {
	if b, ok := c.recent[id]; ok {
		return b, true
	}
	b, ok := c.older[id]
	return b, ok
}

func (c *blobCache) put(b blob) {
	if c.recent == nil || c.size > maxCachedBlobs {
		c.recent, c.older, c.size = map[string]blob{}, c.recent, 0
	}
	c.recent[b.id] = b
	c.size += len(b.content) + 128
}

// fetch reads blobs into the cache, in two exchanges with git for all of them:
// the sizes come first, so that git never unpacks a blob that is not read.
// It leaves out those that do not fit in room.
func (r *reader) fetch(ids []string, room int64) error {
	var missing, small []string
	asked := make(map[string]bool, len(ids))
	for _, id := range ids {
		if _, ok := r.blobs.get(id); !ok && !asked[id] {
			missing, asked[id] = append(missing, id), true
		}
	}
	err := r.objects.StatEach(missing, func(object git.Object) error {
		if err := object.Expect("blob"); err != nil {
			return err
		} else if object.Size > maxWhole {
			r.blobs.put(blob{id: object.ID, size: object.Size})
		} else if room -= object.Size; room >= 0 {
			small = append(small, object.ID)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.objects.StreamEach(small, func(object git.Object, content io.Reader) error {
		b := blob{id: object.ID, size: object.Size, content: make([]byte, object.Size)}
		if _, err := io.ReadFull(content, b.content); err != nil {
			return err
		}
		r.blobs.put(b)
		return nil
	})
}

func (r *reader) blob(id string) (blob, error) {
	if b, ok := r.blobs.get(id); ok {
		return b, nil
	}
	err := r.fetch([]string{id}, maxWhole)
	b, _ := r.blobs.get(id)
	return b, err
}

// open hands a blob's content to read, from memory or from git.
func (r *reader) open(b blob, read func(io.Reader) error) error {
	if b.content != nil {
		return read(bytes.NewReader(b.content))
	}
	return r.objects.StreamEach([]string{b.id}, func(_ git.Object, content io.Reader) error { return read(content) })
}

// lfsPointer returns the SHA-256 that a Git LFS pointer names, or "" for other
// content. It is as lenient as git-lfs, so that no pointer goes unnoticed.
func lfsPointer(content []byte) (oid string) {
	if len(content) >= 1024 || !bytes.Contains(content, []byte("oid sha256:")) {
		return ""
	}
	versioned := false
	for line := range strings.Lines(string(content)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "version":
			versioned = versioned || value == "https://git-lfs.github.com/spec/v1" ||
				value == "https://hawser.github.com/spec/v1" || value == "http://git-media.io/v/2"
		case "oid":
			if sum, ok := strings.CutPrefix(value, "sha256:"); ok && len(sum) == 64 && strings.Trim(sum, "0123456789abcdef") == "" {
				oid = sum
			}
		case "size", "":
		default:
			if !strings.HasPrefix(key, "ext-") {
				return ""
			}
		}
	}
	if !versioned {
		return ""
	}
	return oid
}
