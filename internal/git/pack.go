package git

import (
	"context"
	"io"
	"path/filepath"
	"strings"
)

// tolerated are the flaws that old tools left in real histories, and that hide nothing.
const tolerated = "badTimezone=ignore,missingSpaceBeforeDate=ignore,missingSpaceBeforeEmail=ignore,zeroPaddedFilemode=ignore"

// IndexPack stores a pack that a client sends. Nil means that each object passed
// fsck, and that the repository has everything that they name. The pack is not
// synced to disk.
func (r *Repo) IndexPack(ctx context.Context, pack io.Reader) error {
	c := r.git("-c", "core.fsync=none", "-c", "core.bigFileThreshold=32m", "-c", "pack.writeReverseIndex=false",
		"index-pack", "--stdin", "--fix-thin", "--strict="+tolerated)
	c.stdin = pack
	return c.run(ctx)
}

// LacksObjects reports whether err is IndexPack's for a pack that builds on
// something which the repository does not have.
func LacksObjects(err error) bool {
	return gitSaid(err, "did not receive expected object", "unresolved delta")
}

// DiskFull reports whether err is from a git that had no room to write.
func DiskFull(err error) bool {
	return gitSaid(err, "No space left on device", "Out of diskspace", "quota exceeded")
}

// PackInto writes to dir a pack of what tips lead to and known does not, with
// its index. If there is nothing, it writes nothing.
func (r *Repo) PackInto(ctx context.Context, dir string, tips, known []string) error {
	c := r.git("-c", "core.bigFileThreshold=32m", "-c", "pack.writeReverseIndex=false",
		"pack-objects", "--quiet", "--revs", "--non-empty", "--delta-base-offset", "--window=0", filepath.Join(dir, "pack"))
	var revisions strings.Builder
	for _, id := range tips {
		revisions.WriteString(id + "\n")
	}
	for _, id := range known {
		revisions.WriteString("^" + id + "\n")
	}
	c.stdin = strings.NewReader(revisions.String())
	return c.run(ctx)
}

// UploadPack answers one request of a fetch over HTTP, in protocol version 0 or
// 2. It serves any object that r can read, whether or not a ref leads to it.
func (r *Repo) UploadPack(ctx context.Context, v2 bool, request io.Reader, reply io.Writer) error {
	c := r.git("-c", "uploadpack.allowAnySHA1InWant=true", "-c", "uploadpack.allowFilter=true", "-c", "uploadpack.allowSidebandAll=true",
		"-c", "safe.directory=*", "upload-pack", "--stateless-rpc", "--strict", r.Dir)
	if v2 {
		c.env = append(c.env, "GIT_PROTOCOL=version=2")
	}
	c.stdin, c.stdout = request, reply
	return c.run(ctx)
}
