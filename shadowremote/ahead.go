package shadowremote

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/shadowremote/internal/smarthttp"
)

// StageFrom stages the push of tip to ref that the session's checkout would make
// now, so that it can be judged ahead. The caller drops the proposal's stage.
func (d *Door) StageFrom(ctx context.Context, s Session, ref, tip string) (proposal boundary.Proposal, err error) {
	p := &push{handler: &handler{Door: d, session: s, remote: d.remoteOf(s)}, PushRequest: &smarthttp.PushRequest{}}
	if p.real, err = p.remote.sync(ctx, time.Now(), s.Progress); err != nil {
		return proposal, err
	}
	if p.real.IDs[ref] == tip {
		return proposal, fmt.Errorf("%q is there already on the real remote; there is nothing to push", ref)
	}
	if p.stage.name, p.stage.dir, err = d.b.Stages().New(); err != nil {
		return proposal, err
	}
	mirror := p.remote.mirror(p.real.format)
	if err = p.stage.link(ctx, mirror, nil); err == nil && tip != "" {
		err = p.stage.fillFrom(ctx, mirror, s.Checkout.Repo(), tip, p.real.tips())
	}
	if err != nil {
		d.b.Stages().Drop(ctx, p.stage.name)
		return proposal, err
	}
	return p.proposal(git.RefUpdate{Ref: ref, New: tip}), nil
}

// fillFrom takes a checkout's objects as it would a client's.
func (st stage) fillFrom(ctx context.Context, mirror, checkout *git.Repo, tip string, known []string) error {
	scratch := filepath.Join(st.dir, scratchPrefix+"pack")
	defer os.RemoveAll(scratch)
	if err := os.MkdirAll(filepath.Join(scratch, "pack"), 0o700); err != nil {
		return err
	}
	if err := mirror.Borrowing(checkout).WithObjects(scratch).PackInto(ctx, scratch, []string{tip}, known); err != nil {
		return err
	}
	files, err := os.ReadDir(scratch)
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".pack" {
			pack, err := os.Open(filepath.Join(scratch, file.Name()))
			if err != nil {
				return err
			}
			defer pack.Close()
			return st.fill(ctx, mirror, bufio.NewReader(pack), false)
		}
	}
	return err
}

// CheckWithinRange refuses a pass for more commits than the person named.
func CheckWithinRange(ctx context.Context, repo *git.Repo, in *facts.Input, base, tip, written string) error {
	named, err := repo.Lacking(ctx, tip, []string{base}, math.MaxInt32)
	if err != nil {
		return err
	}
	within := map[string]bool{}
	for _, node := range named {
		within[node.ID] = true
	}
	if i := slices.IndexFunc(in.Commits, func(commit facts.Commit) bool { return !within[commit.ID] }); i >= 0 {
		return fmt.Errorf("the push would also bring commit %s, which is outside %s; start the range from what the remote has", text.Short(in.Commits[i].ID), text.Line(written))
	}
	return nil
}
