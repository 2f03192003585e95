package overlay

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/toolenv"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/policies/data"
)

func settingsKey(task string) string { return task + "/settings" }

// ProposedFiles reports whether a record is a task's changes to a checkout, other than to git's settings.
func ProposedFiles(r *ledger.Record) bool { return Proposed(r) && r.ReplaceKey != settingsKey(r.Task) }

var gitSettings = sync.OnceValue(func() [][]string { return data.Table("git_settings") })

// settingKind returns what git_settings.txt says of a key, or "".
func settingKind(key string) string {
	section, subsection, name := git.Setting{Key: key}.Parts()
	if subsection != "" {
		section += ".*"
	}
	for _, row := range gitSettings() {
		if matched, _ := path.Match(row[1], section+"."+name); matched {
			return row[0]
		}
	}
	return ""
}

// needsRemote reports whether a move sets an upstream on a remote that the checkout lacks.
func needsRemote(m git.Move, settings []git.Setting) bool {
	remote, _, _ := strings.Cut(string(m.New), " ")
	return strings.HasPrefix(string(m.Key), git.KeyUpstream) && m.New != "" && remote != "." && setting(settings, "remote."+remote+".url") == ""
}

// setSettingsApart takes the changes of git's settings out of a repository's
// moves, with the upstreams that depend on them.
func (g *stager) setSettingsApart(repo *repoChange) {
	apart := *repo
	apart.Moves, apart.Tracking, apart.Reflog, apart.Stranded, apart.Unfinished = nil, nil, nil, false, nil
	apart.EndHead, apart.EndCommit = apart.Head, apart.HeadCommit
	settings, _ := repo.Checkout().Settings(g.ctx) // without them, each upstream is asked about
	repo.Moves = slices.DeleteFunc(repo.Moves, func(m git.Move) bool {
		key, isSetting := strings.CutPrefix(string(m.Key), git.KeySetting)
		switch {
		case isSetting && settingKind(key) == "layout":
			g.found.files.leaveOut("the setting "+key, "it describes the task's copy, and not your checkout")
		case isSetting && settingKind(key) == "derived":
		case isSetting || needsRemote(m, settings):
			apart.Moves = append(apart.Moves, m)
		default:
			return false
		}
		return true
	})
	if len(apart.Moves) > 0 {
		g.settings = append(g.settings, &apart)
	}
}

// proposeSettings proposes a stage that has nothing but these moves, and belongs to no run.
func (w *Workspace) proposeSettings(ctx context.Context, repos []*repoChange, end Ending) (*ledger.Record, error) {
	name, dir, err := w.door.boundary.Stages().New()
	if err != nil {
		return nil, err
	}
	defer w.door.boundary.Stages().Drop(context.WithoutCancel(ctx), name)
	draft := &stage{dir: dir, manifest: w.newManifest()}
	if draft.Repos = repos; repos[0].Path != "." {
		draft.Repos = slices.Insert(repos, 0, &repoChange{Path: ".", Place: gitstate.PlaceOfCheckout(w.checkout)})
	}
	for _, repo := range draft.Repos {
		err = errors.Join(err, draft.makeRepoDir(repo))
		for _, m := range repo.Moves {
			if end.Known.Redact(string(m.New)) != string(m.New) {
				return nil, errors.New("the task put a secret that it had read into git's settings, so none of them are offered")
			}
		}
	}
	data, dataErr := appendData(dir)
	if err = errors.Join(err, dataErr); err != nil {
		return nil, err
	}
	if err := errors.Join(data.file.Close(), draft.save()); err != nil {
		return nil, err
	}
	s, err := openStage(dir)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return w.door.boundary.ProposeOne(ctx, w.door, end.Group, s.proposal(name, settingsKey(w.task.ID), end.Actor))
}

// noteSettings adds the changes of git's settings to the facts.
func (b *stagedRepo) noteSettings(f *facts.Files) {
	for _, m := range b.moves {
		key, isSetting := strings.CutPrefix(string(m.Key), git.KeySetting)
		if !isSetting && !needsRemote(m, b.settings) {
			continue
		} else if !isSetting {
			key = "branch." + strings.TrimPrefix(key, git.KeyUpstream) + ".remote"
		}
		f.Settings = append(f.Settings, facts.Setting{
			Path: text.Raw(gitstate.PlaceOf(string(b.Path), string(m.Key))), Key: text.Raw(shownSetting(text.Raw(key))), Value: shownSetting(m.New), Inert: settingKind(key) == "inert",
		})
	}
}

func shownSetting(value text.Raw) string { return secrets.Redact(toolenv.WithoutLogins(string(value))) }
