package shadowremote

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

var sequences = flag.Int("sequences", 1, "how many random sequences of git commands to compare")

// A side is a remote with two clones: the agent's and a teammate's.
type side struct{ origin, agent, mate *testrepos.Repo }

// With every rule off, git cannot tell escrow from a plain remote: the same
// commands end with the same statuses and the same refs.
func TestTheSameAsAPlainRemote(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*sequences) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := bareWorld(t, allowAll)
			w.mate.Env = append(w.mate.Env, "GIT_AUTHOR_DATE=1700000000 +0000", "GIT_COMMITTER_DATE=1700000000 +0000", "GIT_EDITOR=true")
			bare := w.clone(w.origin.Dir, "--bare")
			plain := side{origin: bare, agent: w.clone(bare.Dir), mate: w.clone(bare.Dir)}
			gated := side{origin: w.origin, agent: w.clone(w.serve(w.session("bot"))), mate: w.clone(w.origin.Dir)}
			random := rand.New(rand.NewPCG(seed, 4))
			var story []string
			for step := range 30 {
				byMate, commands := randomStep(random)
				for _, command := range commands {
					story = append(story, fmt.Sprintf("(teammate: %v) git %s", byMate, command))
					_, want := plain.run(byMate, step, command)
					said, got := gated.run(byMate, step, command)
					if got != want {
						t.Fatalf("success is %v, and %v at a plain remote:\n%s\nafter\n%s", got, want, said, strings.Join(story, "\n"))
					}
				}
				if got, want := gated.refs(), plain.refs(); got != want {
					t.Fatalf("the refs are\n%s\nand at a plain remote\n%s\nafter\n%s", got, want, strings.Join(story, "\n"))
				}
			}
		})
	}
}

func (s side) run(byMate bool, step int, command string) (string, bool) {
	clone := s.agent
	if byMate {
		clone = s.mate
	}
	if command == "add --all" {
		clone.Write(testrepos.Files{fmt.Sprintf("src/%d.txt", step): fmt.Sprintln("step", step)})
	}
	return clone.Try(strings.Fields(command)...)
}

func (s side) refs() string {
	const format = "--format=%(objectname) %(refname)"
	return s.origin.Git("for-each-ref", format, "refs/heads", "refs/tags", "refs/notes") + "\nin the clone:\n" + s.agent.Git("for-each-ref", format)
}

func randomStep(random *rand.Rand) (byMate bool, commands []string) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	branch := func() string { return pick("main", "one", "two", "one/sub") }
	commit := []string{"add --all", "commit -m Step"}
	if random.IntN(6) == 0 {
		return true, append(commit, pick("push origin HEAD:refs/heads/", "push --force origin HEAD:refs/heads/", "push origin :")+branch())
	}
	force, tag := pick("", "", "--force", "--force-with-lease"), pick("v1", "v2")
	push := "push " + force + " origin HEAD:refs/heads/" + branch()
	steps := [][]string{
		append(commit, push), append(commit, push), append(commit, "push "+force+" origin HEAD"),
		{"commit --amend --allow-empty -m Amended", push},
		{"reset --hard HEAD~", push},
		append([]string{"checkout -B " + branch()}, commit...),
		append([]string{"switch --orphan two"}, commit...),
		{"push " + pick("", "--atomic") + " " + force + " origin HEAD:refs/heads/" + branch() + " main:refs/heads/" + branch()},
		{"push " + force + " " + pick("--all", "--tags", "--all --prune", "--dry-run --all") + " origin"},
		{"push origin " + pick(":", ":refs/heads/") + branch()},
		{"tag --force " + pick("", "-m Tag ") + tag, "push " + pick("", "--force") + " origin " + pick(tag, "--follow-tags HEAD")},
		{"push origin :refs/tags/" + tag},
		{"notes add --force -m Note", "push origin refs/notes/commits"},
		{pick("", "-c protocol.version=0 ") + "fetch " + pick("", "--prune", "--tags --force", "--prune --prune-tags")},
		{"pull " + pick("--rebase", "--ff-only") + " origin " + branch(), push},
		{"fetch origin " + branch(), "merge -m Merge FETCH_HEAD", push}, // pull would put the remote's URL in the message
	}
	return false, steps[random.IntN(len(steps))]
}
