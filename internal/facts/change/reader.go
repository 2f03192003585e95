package change

import (
	"context"
	"reflect"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/ci"
	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
)

// A reader serves one call. All its objects come through one git process.
type reader struct {
	Options
	ctx       context.Context
	repo      *git.Repo
	objects   *git.Objects
	comparer  *git.Comparer
	ci        *ci.Reader
	manifests *manifest.Reader

	isWorker bool       // it is one of several
	coming   []git.Node // the commits that it will be asked for, and has not read ahead

	commits  map[string]*facts.Commit // read ahead
	trees    map[string]string        // by commit
	blobs    blobCache
	readings map[string]*reading
	masked   map[string]bool // the new names that hold a secret
	reported *secrets.Known  // Known, once one of its values is a fact
}

func newReader(ctx context.Context, repo *git.Repo, o Options) *reader {
	r := &reader{
		Options: o, ctx: ctx, repo: repo, objects: repo.Objects(ctx),
		commits: map[string]*facts.Commit{}, trees: map[string]string{},
		readings: map[string]*reading{}, masked: map[string]bool{},
	}
	go secrets.Prepare() // while git starts
	r.comparer = r.objects.Comparer(o.Limits.PushPaths)
	r.comparer.Fold = guarded.Fold
	r.ci, r.manifests = ci.NewReader(o.Limits), manifest.NewReader(o.Limits)
	return r
}

func (r *reader) close() {
	r.objects.Close()
	r.ci.Release()
}

// A net change lies between two commits or trees. If mainNow is set, what
// came in from the default branch is left out of it.
type net struct {
	from, to string
	// Where to and from fork off the default branch.
	mainNow, mainThen string
}

// content returns the facts of some commits, and of the net change.
func (r *reader) content(nodes []git.Node, whole net) (facts.Input, error) {
	in := facts.Input{Version: facts.Version, Kind: facts.KindPush, Commits: []facts.Commit{}, Changes: []facts.Change{}}
	in.Source = &Source{Options: r.Options, Repos: []*git.Repo{r.repo}}
	err := r.eachCommit(nodes, func(found ownChanges) {
		in.Commits = append(in.Commits, found.commit)
		for _, c := range r.finish(found.draft) {
			c.Commit = found.commit.ID
			in.Changes = append(in.Changes, c)
		}
	})
	if err != nil {
		return facts.Input{}, r.explain(err)
	}
	if len(nodes) == 1 && whole.isJust(nodes[0]) {
		for i := range in.Changes {
			in.Changes[i].Net = true
		}
		return in, r.readPolicyFiles(in.Changes)
	}
	sum, err := r.netChanges(whole)
	if err != nil {
		return facts.Input{}, r.explain(err)
	}
	in.Changes = withNet(in.Changes, sum)
	return in, r.readPolicyFiles(in.Changes)
}

func (n net) isJust(node git.Node) bool {
	return n.to == node.ID && n.mainNow == "" &&
		(n.from == "" && len(node.Parents) == 0 || slices.Equal(node.Parents, []string{n.from}))
}

// ownChanges is a commit, and the paths in which it differs from all its parents.
type ownChanges struct {
	commit facts.Commit
	draft  *draft
}

// eachCommit visits what each commit adds, in order. Many are shared among readers.
func (r *reader) eachCommit(nodes []git.Node, visit func(ownChanges)) error {
	if workers := workersFor(len(nodes)); workers > 1 && !r.isWorker {
		read := func(worker *reader, one []git.Node) (ownChanges, error) {
			worker.comparer.CountWith(r.comparer)
			return worker.ownChanges(one[0])
		}
		return inParallel(r, workers, slices.Collect(slices.Chunk(nodes, 1)), read, func(_ []git.Node, found ownChanges) error {
			visit(found)
			return nil
		})
	}
	if !r.isWorker {
		r.coming = nodes
	}
	for _, node := range nodes {
		found, err := r.ownChanges(node)
		if err != nil {
			return err
		}
		visit(found)
	}
	return nil
}

func (r *reader) ownChanges(node git.Node) (found ownChanges, err error) {
	r.readAhead(node)
	if found.commit, err = r.commit(node); err != nil {
		return found, err
	}
	trees, err := r.treesOf(append([]string{node.ID}, node.Parents...))
	if err != nil {
		return found, err
	}
	comparison := git.Comparison{After: trees[0]}
	if len(trees) > 1 {
		comparison.Before, comparison.Others = trees[1], trees[2:]
	}
	if len(comparison.Others) > 0 {
		comparison.Skip = func(_, after git.Entry, others []git.Entry) bool { return slices.Contains(others, after) }
	}
	found.draft, err = r.draft(comparison)
	return found, err
}

func (r *reader) netChanges(whole net) ([]facts.Change, error) {
	trees, err := r.treesOf([]string{whole.from, whole.to, whole.mainNow, whole.mainThen})
	if err != nil {
		return nil, err
	}
	comparison := git.Comparison{Before: trees[0], After: trees[1]}
	if whole.mainNow != "" {
		comparison.Others = trees[2:]
		comparison.Skip = func(before, after git.Entry, main []git.Entry) bool { return after == main[0] && before == main[1] }
	}
	// The commits have been counted, and their sum is not counted against them.
	r.comparer.Allow(r.Limits.PushPaths)
	read, err := r.draft(comparison)
	if err != nil {
		return nil, err
	}
	return r.finish(read), nil
}

// withNet adds the net change to the commits' changes. Where one commit's
// change says all that the net change does, it stands for both.
func withNet(changes, sum []facts.Change) []facts.Change {
	last := make(map[string]int, len(changes))
	for i, c := range changes {
		last[string(c.Path)] = i
	}
	for _, c := range sum {
		if i, ok := last[string(c.Path)]; ok {
			own := changes[i]
			if own.Commit = ""; reflect.DeepEqual(own, c) {
				changes[i].Net = true
				continue
			}
		}
		c.Net = true
		changes = append(changes, c)
	}
	return changes
}
