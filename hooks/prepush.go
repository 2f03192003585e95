package hooks

import (
	"context"
	"fmt"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// Advise is pre-push, in the clone that dir is in. It returns what the content
// rules make of a push to the named remote, and never stops it.
func Advise(ctx context.Context, home config.Home, dir, remote, input string) string {
	lines, err := advise(ctx, home, dir, remote, input)
	if err != nil {
		lines = append(lines, "escrow: advice only, and there is none for this push: "+secrets.Redact(err.Error()))
	}
	var out strings.Builder
	for _, line := range lines {
		out.WriteString(text.Line(line) + "\n")
	}
	return out.String()
}

func advise(ctx context.Context, home config.Home, dir, remote, input string) (lines []string, err error) {
	b, err := boundary.OpenStateless(home)
	if err != nil {
		return nil, err
	}
	checkout, err := git.Find(ctx, dir)
	if err != nil {
		return nil, err
	}
	repo := checkout.Repo()
	main, err := defaultTip(ctx, repo, remote)
	if err != nil {
		return nil, err
	}
	policy, err := change.RepoPolicy(ctx, repo, main)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(input) {
		// LOCAL-REF NEW REMOTE-REF OLD, where only the first may have spaces.
		fields := strings.Fields(line)
		if len(fields) < 4 {
			return lines, fmt.Errorf("the hook's input is not as git writes it: %.100q", line)
		}
		fields = fields[len(fields)-3:]
		tip, ref, base := git.OrNone(fields[0]), fields[1], git.OrNone(fields[2])
		if _, err := repo.Resolve(ctx, tip+"^{commit}"); tip == "" || err != nil {
			continue // no content that these rules could read
		}
		if _, err := repo.Resolve(ctx, base+"^{commit}"); base == "" || err != nil {
			base = main
		}
		in, err := change.Range(ctx, repo, base, tip, change.Options{Limits: b.Settings().Limits})
		if err != nil {
			return lines, err
		}
		in.Repository = text.Raw(checkout.RemoteName(ctx, remote))
		decision, err := b.Judge(ctx, &in, policy)
		if err != nil {
			return lines, err
		}
		if decision.Verdict != facts.Allow {
			lines = append(lines, fmt.Sprintf("escrow: advice only, and the push goes on: at a gate, this push to %s would be %s", ref, outcome(decision.Verdict)))
			lines = append(lines, listFindings(decision.Findings)...)
		}
	}
	return lines, nil
}

// defaultTip returns where a remote's default branch was last seen, or "".
func defaultTip(ctx context.Context, repo *git.Repo, remote string) (string, error) {
	refs, err := repo.Refs(ctx, "refs/remotes/")
	for _, name := range []string{remote, "origin"} {
		for _, branch := range []string{"HEAD", "main", "master"} {
			if id := refs["refs/remotes/"+name+"/"+branch]; id != "" {
				return id, nil
			}
		}
	}
	return "", err
}
