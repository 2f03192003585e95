package shadowremote

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/shadowremote/internal/smarthttp"
)

// A stage is the folder that holds one push, apart from the mirror:
//
//	objects/  the client's pack, and links to everything that it builds on
//	lfs/      the Git LFS objects that it points to, and a list for each update
//
// So it is whole by itself, whatever becomes of the mirror or the real remote.
type stage struct{ name, dir string }

func (d *Door) stageOf(ctx context.Context, record *ledger.Record) (stage, error) {
	dir, err := d.b.Stages().Dir(ctx, record.Stage)
	return stage{name: record.Stage, dir: dir}, err
}

func (st stage) objects() string { return filepath.Join(st.dir, "objects") }

// over returns repo with the stage's objects. Whatever is written goes to the stage.
func (st stage) over(repo *git.Repo) *git.Repo { return repo.WithObjects(st.objects()) }

// link gives the stage the mirror's objects, and those that its task staged before.
func (st stage) link(ctx context.Context, mirror *git.Repo, earlier []stage) error {
	if err := os.MkdirAll(filepath.Join(st.objects(), "pack"), 0o700); err != nil {
		return err
	}
	for _, other := range earlier {
		if err := linkObjects(other.objects(), st.objects()); err != nil {
			return err
		}
	}
	unlock, err := lockMirror(ctx, mirror, filelock.Shared)
	if err != nil {
		return err
	}
	defer unlock()
	return linkObjects(mirror.ObjectDir(), st.objects())
}

var (
	errShallow  = errors.New("shallow update not allowed")
	errDiskFull = errors.New("the disk is full where escrow runs; free some space, for example with \"git escrow gc\", and try again")
)

// fill receives the client's pack, and checks it with fsck.
func (st stage) fill(ctx context.Context, mirror *git.Repo, body *bufio.Reader, shallow bool) error {
	const headerSize = 12
	header, err := body.Peek(headerSize)
	if err != nil {
		return smarthttp.Truncated(err)
	}
	if string(header[:4]) != "PACK" {
		return errors.New("the request has no pack where one should be")
	}
	if binary.BigEndian.Uint32(header[8:]) == 0 {
		_, err := io.Copy(io.Discard, body)
		return smarthttp.Truncated(err)
	}
	err = st.over(mirror).IndexPack(ctx, body)
	var failed *git.Error
	switch {
	case git.DiskFull(err):
		return errDiskFull
	case git.LacksObjects(err) && shallow:
		return errShallow
	case git.LacksObjects(err):
		return errors.New("the push builds on objects that the real remote does not have; fetch, and push again")
	case errors.As(err, &failed):
		return fmt.Errorf("the pack cannot be taken (%s); \"git fsck --strict\" shows whether your repository is at fault", gist(failed.Stderr))
	}
	return err
}

// emptyRepo returns a repository to read a stage through when its mirror is gone.
func (d *Door) emptyRepo(ctx context.Context, format string) (*git.Repo, error) {
	mirrors, err := d.b.Home().Dir(mirrorsDir)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(mirrors, "empty-"+text.Line(filepath.Base(format)))
	if exists(dir) {
		return git.At(dir), nil
	}
	scratch, err := os.MkdirTemp(mirrors, scratchPrefix)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if _, err := git.Init(ctx, scratch, format); err != nil {
		return nil, err
	}
	if err := os.Rename(scratch, dir); err != nil && !exists(dir) {
		return nil, err
	}
	return git.At(dir), nil
}
