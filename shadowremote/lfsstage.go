package shadowremote

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
)

// lfsList is the file that names the objects of one update. Several updates may
// share a stage, and one may be released while another is held.
func (st stage) lfsList(record *ledger.Record) string {
	return filepath.Join(st.dir, "lfs", record.Digest())
}

// describeLFS puts into the stage the object of each pointer that the new commits
// add, and adds to the facts what those objects hold. It fails if one is missing.
func (r *remote) describeLFS(ctx context.Context, pusher *push, st stage, repo *git.Repo, record *ledger.Record, changes []facts.Change, o change.Options) error {
	if !slices.ContainsFunc(changes, func(c facts.Change) bool { return c.LFS != "" }) {
		return nil
	}
	objects := repo.Objects(ctx)
	defer objects.Close()
	added, read := addedPointers(changes), map[string]*facts.Change{}
	for i := range changes {
		c := &changes[i]
		if !added[c.NewBlob] {
			continue
		}
		if read[c.NewBlob] == nil {
			_, pointer, err := objects.Read(c.NewBlob, 1<<10)
			if err != nil {
				return err
			}
			object := lfsObject{OID: c.LFS, Size: pointedSize(pointer)}
			if err = r.gatherLFS(ctx, pusher, st, object); err == nil {
				read[c.NewBlob], err = readLFS(git.LFSPath(st.dir, c.LFS), object, string(c.Path), o)
			}
			if err != nil {
				return fmt.Errorf("%q points to a Git LFS object that escrow cannot get (%w); send it with \"git lfs push --all\", and push again", c.Path, err)
			}
		}
		c.Secrets, c.Unscanned = append(slices.Clone(c.Secrets), read[c.NewBlob].Secrets...), c.Unscanned || read[c.NewBlob].Unscanned
	}
	oids := map[string]bool{}
	for _, found := range read {
		oids[found.LFS] = true
	}
	return writeFile(st.lfsList(record), func(w io.Writer) error {
		_, err := io.WriteString(w, strings.Join(slices.Sorted(maps.Keys(oids)), "\n"))
		return err
	})
}

// addedPointers returns the blobs that are new pointers. One that only moves, or
// that only the net change has, is on the real remote already.
func addedPointers(changes []facts.Change) map[string]bool {
	added, before := map[string]bool{}, map[string]bool{}
	for _, c := range changes {
		before[c.Commit+c.OldBlob] = true
	}
	for _, c := range changes {
		if c.LFS != "" && c.Commit != "" && !before[c.Commit+c.NewBlob] {
			added[c.NewBlob] = true
		}
	}
	return added
}

// pointedSize returns the size that a pointer gives, or -1.
func pointedSize(pointer []byte) int64 {
	for line := range strings.Lines(string(pointer)) {
		if digits, ok := strings.CutPrefix(strings.TrimSpace(line), "size "); ok {
			if size, err := strconv.ParseInt(digits, 10, 64); err == nil {
				return size
			}
		}
	}
	return -1
}

// gatherLFS gives the stage an object from the pusher's uploads or the real remote.
func (r *remote) gatherLFS(ctx context.Context, pusher *push, st stage, object lfsObject) (err error) {
	if !object.valid() {
		return errors.New("the pointer gives no size")
	}
	staged, path := git.LFSPath(st.dir, object.OID), ""
	if exists(staged) {
		return nil
	}
	if object.Size == 0 {
		return writeFile(staged, func(io.Writer) error { return nil })
	}
	if pusher != nil {
		path = pusher.findLFS(object)
	}
	if path == "" {
		if path, err = r.downloadLFS(ctx, object); err != nil {
			return err
		}
	}
	return linkFile(path, staged)
}

// readLFS checks an object against its pointer, and scans it as a blob would be.
func readLFS(file string, object lfsObject, path string, o change.Options) (*facts.Change, error) {
	content, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	const mostSecrets = 1000
	found, sum := &facts.Change{LFS: object.OID, Unscanned: object.Size > int64(o.Limits.ScanSize)}, sha256.New()
	if found.Unscanned {
		_, err = io.Copy(sum, content)
	} else {
		err = secrets.Scanner{Known: o.Known, Path: path}.Stream(io.TeeReader(content, sum), func(m secrets.Match) {
			if len(found.Secrets) < mostSecrets {
				found.Secrets = append(found.Secrets, m.Fact("content"))
			} else {
				found.Unscanned = true
			}
		})
	}
	if size, _ := content.Seek(0, io.SeekCurrent); err == nil && (size != object.Size || hex.EncodeToString(sum.Sum(nil)) != object.OID) {
		err = errors.New("the staged object differs from its pointer")
	}
	return found, err
}

// downloadLFS fetches an object from the real remote into the mirror, and returns its path.
func (r *remote) downloadLFS(ctx context.Context, object lfsObject) (string, error) {
	s, err := r.sync(ctx, time.Time{}, nil)
	if err != nil {
		return "", err
	}
	u, err := r.upstream(ctx)
	if err != nil {
		return "", err
	}
	mirror := r.mirror(s.format)
	pointer := fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", object.OID, object.Size)
	// What Git LFS prints may hold signed addresses, so none of it is passed on.
	var failed *git.Error
	if err = u.DownloadLFS(ctx, mirror, pointer); errors.As(err, &failed) || err == nil && !exists(git.LFSPath(mirror.Dir, object.OID)) {
		err = fmt.Errorf("the real remote did not give the object %s", object.OID[:12])
	}
	return git.LFSPath(mirror.Dir, object.OID), err
}

// uploadLFS sends the objects that the admitted pushes point to, and no others.
func (rel *release) uploadLFS(ctx context.Context) error {
	staged := map[string]string{}
	for i, a := range rel.admitted {
		list, err := os.ReadFile(rel.stages[i].lfsList(a.Record))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for oid := range strings.FieldsSeq(string(list)) {
			staged[oid] = git.LFSPath(rel.stages[i].dir, oid)
		}
	}
	if len(staged) == 0 {
		return nil
	}
	mirror := rel.remote.mirror(rel.real.format)
	scratch, err := os.MkdirTemp(filepath.Dir(mirror.Dir), scratchPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	store, err := mirror.Beside(ctx, scratch, rel.real.format, rel.real.IDs[rel.real.defaultRef("")])
	for oid, path := range staged {
		if err == nil {
			err = linkFile(path, git.LFSPath(scratch, oid))
		}
	}
	if err == nil {
		err = rel.upstream.UploadLFS(ctx, store, slices.Sorted(maps.Keys(staged)))
	}
	var failed *git.Error
	if errors.As(err, &failed) {
		return fmt.Errorf("the real remote did not take the Git LFS objects (%s)", rel.redact(withoutAddresses(gist(failed.Stderr))))
	} else if err != nil {
		return err
	}
	for oid, path := range staged { // they are the real remote's now, and no longer wait
		_ = linkFile(path, git.LFSPath(mirror.Dir, oid))
		if p := rel.pusher; p != nil {
			_ = os.Remove(filepath.Join(p.uploads(), oid))
		}
	}
	return nil
}

// withoutAddresses drops the URLs from what Git LFS said: a signed one is a credential.
func withoutAddresses(said string) string {
	words := strings.Fields(said)
	for i, word := range words {
		if strings.Contains(word, "://") {
			words[i] = "[address]"
		}
	}
	return strings.Join(words, " ")
}
