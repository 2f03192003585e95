package shadowremote

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// UpstreamHeader is sent with a push that is to set an upstream, which git's
// protocol does not say. It holds the current branch, then git's arguments.
const UpstreamHeader = "Escrow-Set-Upstream"

// trackedBy returns the local branch that is to have ref as its upstream, or "".
func trackedBy(header, ref string) string {
	words := strings.Fields(header)
	branch, isBranch := strings.CutPrefix(ref, "refs/heads/")
	if len(words) == 0 || !isBranch {
		return ""
	}
	local := branch
	for _, word := range words[1:] {
		if from, to, _ := strings.Cut(strings.TrimPrefix(word, "+"), ":"); to == branch || to == ref {
			local = strings.TrimPrefix(from, "refs/heads/")
		}
	}
	if local == "HEAD" || local == "@" {
		local = words[0]
	}
	if local == "HEAD" || git.IsID(local) || !git.ValidRef("refs/heads/"+local) {
		return ""
	}
	return local
}

// track does in the checkout what git does after a push, for one that landed on
// approval: it moves the remote-tracking branch, and sets the upstream if asked.
// The push stands whatever happens here.
func (rel *release) track(ctx context.Context, r *ledger.Record) {
	note, _, err := rel.about(ctx, r)
	checkout := rel.remote.source.checkout()
	branch, isBranch := strings.CutPrefix(string(r.Target), "refs/heads/")
	if err != nil || checkout == nil || !isBranch || len(r.Approvers) == 0 {
		return
	}
	settings, _ := checkout.Settings(ctx)
	prefix := "refs/remotes/" + string(note.Remote) + "/"
	if !slices.ContainsFunc(settings, func(s git.Setting) bool {
		return s.Key == "remote."+string(note.Remote)+".fetch" && strings.TrimPrefix(s.Value, "+") == "refs/heads/*:"+prefix+"*"
	}) {
		return
	}
	known, err := checkout.Repo().Refs(ctx, prefix)
	moves := []git.Move{{Key: text.Raw(prefix + branch), Old: text.Raw(known[prefix+branch]), New: text.Raw(r.Content)}}
	if r.Content != "" {
		err = cmp.Or(err, rel.supply(ctx, checkout, r.Content, known))
		if note.TrackedBy != "" {
			moves = append(moves, git.Move{Key: git.KeyUpstream + note.TrackedBy, New: note.Remote + " " + r.Target})
		}
	}
	if err == nil {
		_ = checkout.ApplyMoves(ctx, "escrow: approved push "+r.Short(), moves)
	}
}

// supply gives the checkout a pushed commit, which it lacks while the task's files wait.
func (rel *release) supply(ctx context.Context, checkout *git.Checkout, commit string, known map[string]string) error {
	if has, err := checkout.Repo().Covered(ctx, commit, []string{commit}); err == nil && has {
		return nil
	}
	var tips []string
	for _, id := range known {
		tips = append(tips, id)
	}
	tips, err := rel.repo.PresentObjects(ctx, tips)
	if err != nil {
		return err
	}
	return rel.repo.CopySpan(ctx, git.Span{Wants: []string{commit}, Haves: tips}, checkout.Repo(), false)
}
