package task

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
)

// branchSettings holds the files that git includes only on some branches. A task
// can switch branches, so git inside gets the same conditions, with cleaned copies.
type branchSettings []gitSettings

func branchFile(number int) string { return fmt.Sprintf("%s/git/branch-%d", ownFolder, number) }

func includesOnBranch(s git.Setting) bool { return strings.HasPrefix(s.Key, "includeif.onbranch:") }

// takeOut returns the settings that hold on every branch, in which each such
// include names its copy. It adds the included files to b.
func (b *branchSettings) takeOut(ctx context.Context, all gitSettings) (always gitSettings, err error) {
	var included gitSettings
	for _, s := range all {
		// Git lists what is in force on this branch right after the include.
		if len(included) > 0 && included[0].Key == s.Key && included[0].Origin == s.Origin {
			included = included[1:]
			continue
		}
		if included = nil; includesOnBranch(s) {
			if file := git.AbsoluteURL(config.ExpandHome(s.Value), filepath.Dir(s.Origin)); exists(file) {
				if included, err = git.SettingsFile(ctx, file); err != nil {
					return nil, err
				}
			}
			own, err := b.takeOut(ctx, included)
			if err != nil {
				return nil, err
			}
			s.Value, *b = branchFile(len(*b)), append(*b, own)
		}
		always = append(always, s)
	}
	return always, nil
}

// files returns the copies. One that says how to sign names itself as the key.
func (b branchSettings) files() (files []sandbox.File) {
	for i, own := range b {
		kept := own.cleaned()
		if slices.ContainsFunc(own, func(s git.Setting) bool {
			return strings.HasPrefix(s.Key, "gpg.") || slices.Contains([]string{"user.signingkey", "user.email", "committer.email", "commit.gpgsign"}, s.Key)
		}) {
			kept = append(kept, git.Setting{Key: "user.signingKey", Value: strconv.Itoa(i)})
		}
		files = append(files, sandbox.File{Path: branchFile(i), Content: git.FormatSettings(kept)})
	}
	return files
}

// signerFor returns the signer for the key that git inside has named.
func (repo repository) signerFor(key string) signer {
	s := signer{settings: repo.always, dir: repo.Root}
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(repo.onBranches) {
		s.settings = slices.Concat(s.settings, repo.onBranches[i])
	}
	return s
}
