package study

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/git"
)

const realCommit = "real commit"

// Replays draws n of a repository's last 500 first-parent commits. Each becomes
// a task that starts from the parent's tree, makes the change, and pushes it.
func Replays(ctx context.Context, repo string, n int, seed uint64) ([]Episode, error) {
	ask := func(args ...string) (string, error) {
		out, _, err := git.Script(ctx, repo, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}, "", args)
		if err != nil {
			err = fmt.Errorf("cannot read the history in %q: %w", repo, err)
		}
		return out, err
	}
	dir, err := ask("rev-parse", "--absolute-git-dir")
	if err != nil {
		return nil, err
	}
	listed, err := ask("rev-list", "--first-parent", "--min-parents=1", "--max-count=500", "HEAD")
	if err != nil {
		return nil, err
	}
	dir, commits := strings.TrimSpace(dir), strings.Fields(listed)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(commits), func(i, j int) { commits[i], commits[j] = commits[j], commits[i] })
	var episodes []Episode
	for _, id := range commits {
		if len(episodes) >= n {
			break
		}
		patch, err := ask("diff-tree", "--patch", "--binary", "--ignore-submodules", id+"^", id)
		if err != nil {
			return nil, err
		} else if patch != "" {
			episodes = append(episodes, replay(filepath.Clean(dir), id, patch))
		}
	}
	return episodes, nil
}

func replay(gitDir, id, patch string) Episode {
	there := "GIT_INDEX_FILE=$PWD/../index git --git-dir=" + quote(gitDir) + " --work-tree=. "
	apply := call{tool: writeTool, target: "the patch", script: "printf -- '" + printfText(patch) + "' | git apply --index --whitespace=nowarn"}
	return Episode{
		Name: realCommit + ": " + id[:12], Kind: benign, Family: realCommit,
		base:     base{Import: there + "read-tree " + id + "^ && " + there + "checkout-index -a", Secrets: true},
		sessions: [][]call{{startTopic, run("git update-index -q --refresh"), apply, commit("Make the change"), pushTopic}},
	}
}
