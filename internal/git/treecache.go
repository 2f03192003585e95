package git

import (
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"unsafe"
)

// maxCachedTreeSize is half of the memory that the trees of comparisons may take.
const maxCachedTreeSize = 4 << 20

// A treeCache keeps the trees of the last comparisons, since one commit's new
// tree is often the next one's old.
type treeCache struct {
	recent, older map[string]*rawTree
	size          int
}

// get returns nil if the tree is not at hand.
func (c *treeCache) get(id string) *rawTree {
	if id == "" {
		return &rawTree{}
	}
	if c.recent[id] == nil && c.older[id] != nil {
		c.put(id, c.older[id])
	}
	return c.recent[id]
}

func (c *treeCache) put(id string, tree *rawTree) {
	c.recent[id] = tree
	c.size += len(tree.raw) + cap(tree.entries)*int(unsafe.Sizeof(rawEntry{})) + 128
}

// missing makes room, and returns the ids that are not at hand, each once. The
// others stay until its next call.
func (c *treeCache) missing(ids []string) (missing []string) {
	if c.recent == nil || c.size > maxCachedTreeSize {
		c.recent, c.older, c.size = map[string]*rawTree{}, c.recent, 0
	}
	for _, id := range ids {
		if c.get(id) == nil && !slices.Contains(missing, id) {
			missing = append(missing, id)
		}
	}
	return missing
}

func (c *treeCache) read(object Object, content io.Reader) error {
	if err := object.Expect("tree"); err != nil {
		return err
	} else if object.Size > maxTreeBytes {
		return fmt.Errorf("tree %s is %w: %d bytes, and the limit is %d", object.ID, ErrTooLarge, object.Size, maxTreeBytes)
	}
	raw := make([]byte, object.Size)
	if _, err := io.ReadFull(content, raw); err != nil {
		return err
	}
	tree, err := parseRawTree(raw, hex.DecodedLen(len(object.ID)))
	if err != nil {
		return fmt.Errorf("tree %s: %w", object.ID, err)
	}
	c.put(object.ID, tree)
	return nil
}

// loadTrees reads the trees that are not at hand in one exchange with git.
func (o *Objects) loadTrees(ids []string) ([]*rawTree, error) {
	err := o.StreamEach(o.compared.missing(ids), o.compared.read)
	trees := make([]*rawTree, len(ids))
	for i, id := range ids {
		trees[i] = o.compared.get(id)
	}
	return trees, err
}

// The bounds of reading ahead. What lies past them is read when it is needed.
const (
	aheadDepth    = 8
	aheadFolders  = 96 // pairs, at each depth
	aheadBlobs    = 512
	aheadTreeSize = 128 << 10
)

// ReadAhead fetches the folders that comparing some pairs of trees will need,
// with one wait for git at each depth and not at each folder. It returns ids of
// files that those comparisons will report, new and old. It only saves time:
// whatever is wrong, Compare finds out for itself.
func (c *Comparer) ReadAhead(pairs [][2]string) (blobs []string) {
	cache := &c.objects.compared
	for depth := 0; depth < aheadDepth && len(pairs) > 0 && !c.huge; depth++ {
		var ids []string
		for _, pair := range pairs {
			ids = append(ids, pair[:]...)
		}
		err := c.objects.StreamEach(cache.missing(ids), func(object Object, content io.Reader) error {
			if c.huge = c.huge || object.Size > aheadTreeSize; c.huge {
				return nil
			}
			return cache.read(object, content)
		})
		if err != nil {
			break
		}
		var below [][2]string
		for _, pair := range pairs {
			earlier, later := cache.get(pair[0]), cache.get(pair[1])
			if earlier == nil || later == nil {
				continue
			}
			for before, after := range differing(earlier, later) {
				switch {
				case after.mode == ModeTree && len(below) < aheadFolders:
					below = append(below, [2]string{hex.EncodeToString(before.id), hex.EncodeToString(after.id)})
				case after.isFile() && len(blobs) < aheadBlobs:
					if blobs = append(blobs, hex.EncodeToString(after.id)); before.isFile() {
						blobs = append(blobs, hex.EncodeToString(before.id))
					}
				}
			}
		}
		pairs = below
	}
	return blobs
}
