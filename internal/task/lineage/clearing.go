package lineage

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// mostUnpushed is how far back from HEAD a published commit is looked for.
const mostUnpushed = 10_000

// takeInApprovals takes the label off what people have approved in a push or
// have pushed themselves. It returns what has the label now: a file that is gone
// or is as the remote has it does not, but keeps its mark while a commit can bring it back.
func (u *update) takeInApprovals(ctx context.Context) (*Labelled, error) {
	now := &Labelled{Everything: u.state.Everything}
	defer func() { u.state.Files, u.state.Objects = inOrder(u.files), inOrder(u.objects) }()
	if len(u.files)+len(u.objects) == 0 {
		return now, nil
	}
	refs, err := u.Repo().Refs(ctx, "refs/remotes/")
	if err != nil {
		return nil, err
	}
	remotes := slices.Collect(maps.Values(refs))
	approved, err := u.approvedObjects(ctx, remotes)
	if err != nil {
		return nil, err
	}
	isApproved := func(id string) bool { _, is := approved[id]; return is }
	maps.DeleteFunc(u.objects, func(id string, _ Mark) bool { return isApproved(id) })
	maps.DeleteFunc(u.files, func(_ string, m Mark) bool { return slices.ContainsFunc(m.Blobs, isApproved) })
	committed, err := u.markCommitted(ctx, approved)
	if err != nil {
		return nil, err
	}
	objects := u.Repo().Objects(ctx)
	defer objects.Close()
	published, err := u.publishedTree(ctx, objects, remotes)
	if err != nil {
		return nil, err
	}
	for _, m := range inOrder(u.files) {
		name := string(m.Name)
		_, err := os.Lstat(name)
		clean := errors.Is(err, fs.ErrNotExist)
		if path, inside := strings.CutPrefix(name, u.Root+"/"); inside && !clean {
			entry, _ := published.Stat(path)
			_, labelled := u.objects[entry.ID]
			if entry.ID != "" || len(u.approved) > 0 {
				clean = slices.ContainsFunc(u.blobsOf(name), func(id string) bool { return isApproved(id) || id == entry.ID && !labelled })
			}
		}
		if !clean {
			now.Files = append(now.Files, m)
		} else if !committed[name] {
			delete(u.files, name)
		}
	}
	holders, err := u.Repo().ObjectFiles(slices.Collect(maps.Keys(u.objects)))
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(u.objects, func(id string, _ Mark) bool { return len(holders[id]) == 0 })
	now.Objects = inOrder(u.objects)
	return now, nil
}

// approvedObjects returns what approved pushes held, and what the remotes have
// gained other than by a push that no person approved.
func (u *update) approvedObjects(ctx context.Context, remotes []string) (map[string]string, error) {
	approved, err := u.Repo().ObjectsBetween(ctx, remotes, slices.Concat(u.state.Before, u.state.Unseen))
	if err != nil {
		return nil, err
	}
	for _, push := range u.approved {
		var shown, parents []string
		for _, commit := range push.Commits {
			shown, parents = append(shown, commit.ID), append(parents, commit.Parents...)
		}
		if len(shown) > 0 {
			parents = slices.DeleteFunc(parents, func(id string) bool { return slices.Contains(shown, id) })
			pushed, err := u.Repo().ObjectsBetween(ctx, append(shown, push.Update.New), parents)
			if err != nil {
				return nil, err
			}
			maps.Copy(approved, pushed)
		}
		for _, c := range push.Changes {
			approved[c.NewBlob] = string(c.Path)
		}
	}
	return approved, nil
}

// markCommitted marks the blobs that anybody has made of marked files since they
// were written, and returns the files that have a marked blob.
func (u *update) markCommitted(ctx context.Context, approved map[string]string) (map[string]bool, error) {
	fresh, err := u.ObjectsBeyond(ctx, u.state.Before)
	if err != nil {
		return nil, err
	}
	byBlob, source := map[string]Mark{}, map[string]Mark{}
	for _, m := range u.files {
		for _, id := range m.Blobs {
			byBlob[id] = m
		}
	}
	for id, path := range fresh {
		m, marked := u.files[filepath.Join(u.Root, path)]
		if !marked {
			m, marked = byBlob[id]
		}
		if _, isApproved := approved[id]; marked && !isApproved {
			source[id] = m
		}
	}
	holders, err := u.Repo().ObjectFiles(slices.Collect(maps.Keys(source)))
	committed := map[string]bool{}
	for id, m := range source {
		_, marked := u.objects[id]
		if !marked && allAre(holders[id], func(modified, _ time.Time) bool { return period{From: m.At}.contains(modified) }) {
			u.objects[id], marked = Mark{Name: text.Raw(id), Task: m.Task, At: m.At}, true
		}
		committed[string(m.Name)] = committed[string(m.Name)] || marked
	}
	return committed, err
}

// publishedTree returns the tree of the last commit before HEAD that a remote has, or an empty one.
func (u *update) publishedTree(ctx context.Context, objects *git.Objects, remotes []string) (git.Tree, error) {
	head, err := objects.Stat("HEAD")
	if errors.Is(err, fs.ErrNotExist) {
		return git.Tree{}, nil
	} else if err != nil {
		return git.Tree{}, err
	}
	// With no remote, the commits from before the label stand in.
	if len(remotes) == 0 {
		remotes = u.state.Before
	}
	unpushed, err := u.Repo().Lacking(ctx, head.ID, remotes, mostUnpushed)
	switch {
	case err != nil || len(unpushed) > 0 && len(unpushed[0].Parents) == 0:
		return git.Tree{}, nil // then no file counts as published
	case len(unpushed) > 0:
		return objects.Tree(unpushed[0].Parents[0])
	}
	return objects.Tree(head.ID)
}
