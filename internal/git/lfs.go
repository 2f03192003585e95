package git

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// LFSPath returns where Git LFS keeps an object below a git directory.
func LFSPath(gitDir, oid string) string {
	return filepath.Join(gitDir, "lfs", "objects", oid[:2], oid[2:4], oid)
}

// DownloadLFS puts the object of a pointer at its LFSPath in r. Git LFS checks
// its hash, and takes the endpoint from the .lfsconfig at r's HEAD, if any.
func (u *Upstream) DownloadLFS(ctx context.Context, r *Repo, pointer []byte) error {
	c := u.lfs(r, "smudge", "--", "object")
	c.stdin, c.stdout = bytes.NewReader(pointer), io.Discard
	return explainLFS(c.run(ctx))
}

// UploadLFS sends those objects of r's LFS store that the remote lacks.
func (u *Upstream) UploadLFS(ctx context.Context, r *Repo, oids []string) error {
	for some := range slices.Chunk(oids, 1000) {
		if err := explainLFS(u.lfs(r, append([]string{"push", "--object-id", "origin"}, some...)...).run(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// Beside makes an empty repository in dir whose HEAD is a commit of r. It gives
// an upload a store of its own, under the same .lfsconfig.
func (r *Repo) Beside(ctx context.Context, dir, format, head string) (*Repo, error) {
	beside, err := Init(ctx, dir, format)
	if err != nil || head == "" {
		return beside, err
	}
	if err := os.WriteFile(filepath.Join(dir, "objects", "info", "alternates"), []byte(r.ObjectDir()+"\n"), 0o600); err != nil {
		return nil, err
	}
	return beside, beside.git("update-ref", "--no-deref", "HEAD", head).run(ctx)
}

func (u *Upstream) lfs(r *Repo, args ...string) call {
	settings := []string{
		"remote.origin.url", u.URL, "remote.lfsdefault", "origin", "lfs.storage", "lfs", "lfs.locksverify", "false",
		"lfs.fetchinclude", "", "lfs.fetchexclude", "", "lfs.skipdownloaderrors", "false", "lfs.allowincompletepush", "false",
	}
	// Git LFS installs its hooks wherever it is told that hooks are.
	c := u.git(r, settings, append([]string{"-c", "core.hooksPath=" + filepath.Join(r.Dir, "lfs", "hooks"), "lfs"}, args...)...)
	c.env = append(c.env, "GIT_LFS_SKIP_SMUDGE=0", "GIT_LFS_SKIP_PUSH=0", "GIT_LFS_SKIP_DOWNLOAD_ERRORS=0")
	c.dir = r.Dir
	return c
}

func explainLFS(err error) error {
	if gitSaid(err, "'lfs' is not a git command") {
		return errors.New("git-lfs is not installed where escrow runs; install it and try again")
	}
	return err
}
