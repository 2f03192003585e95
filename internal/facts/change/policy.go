package change

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

const (
	policyFolder   = ".escrow"
	maxPolicyBytes = 8 << 20
	maxPolicyPaths = 10_000
)

// RepoPolicy returns a commit's policy files by their full paths: the .toml
// and .rego files under .escrow. A commit of "" has none. A symlink or a
// submodule in their place is returned as text that no reader accepts, so that
// the policy counts as broken and its repair can still be approved.
func RepoPolicy(ctx context.Context, repo *git.Repo, commit string) (map[string][]byte, error) {
	files := map[string][]byte{}
	objects := repo.Objects(ctx)
	defer objects.Close()
	entries, err := policyEntries(objects, commit)
	if err != nil {
		return nil, fmt.Errorf("cannot read the repository's policy: %w", err)
	}
	left := int64(maxPolicyBytes)
	for _, d := range entries {
		isFile := d.After.Mode == git.ModeFile || d.After.Mode == git.ModeExecutable
		switch name := strings.ToLower(d.Path); {
		case !isFile && (name == policyFolder || name == policyFolder+"/policy") && !isFolder(d):
			files[policyFolder+"/config.toml"] = []byte(d.Path + " must be a plain folder\n")
		case !strings.HasSuffix(name, ".toml") && !strings.HasSuffix(name, ".rego") || isFolder(d):
		case !isFile:
			files[d.Path] = []byte("this must be a plain file\n")
		default:
			_, content, err := objects.Read(d.After.ID, left)
			if err != nil {
				return nil, fmt.Errorf("cannot read the repository's policy file %q: %w", d.Path, err)
			}
			files[d.Path], left = content, left-int64(len(content))
		}
	}
	return files, nil
}

func policyEntries(objects *git.Objects, commit string) ([]git.Difference, error) {
	tree, err := objects.Tree(commit)
	if err != nil {
		return nil, err
	}
	top, err := tree.List("")
	for _, entry := range top {
		if entry.Name != policyFolder {
			continue
		} else if entry.Mode != git.ModeTree {
			return []git.Difference{{Path: policyFolder, After: entry}}, nil
		}
		entries, err := objects.Comparer(maxPolicyPaths).Compare(git.Comparison{After: entry.ID})
		for i := range entries {
			entries[i].Path = policyFolder + "/" + entries[i].Path
		}
		return entries, err
	}
	return nil, err
}

// readPolicyFiles adds the text of each policy file that the net change touches.
// Only the net change can come into force.
func (r *reader) readPolicyFiles(changes []facts.Change) error {
	left := int64(maxPolicyBytes)
	for i := range changes {
		c := &changes[i]
		if ext := path.Ext(c.Folded); !c.Net || !strings.HasPrefix(c.Folded, policyFolder+"/") || ext != ".toml" && ext != ".rego" {
			continue
		}
		unread := len(c.Secrets) > 0
		read := func(mode, id string) (string, error) {
			if mode != git.ModeFile && mode != git.ModeExecutable {
				return "", nil
			}
			b, err := r.blob(id)
			left -= b.size
			content := string(text.Normalize(b.content))
			// A mask could cover the very line that loosens a rule.
			unread = unread || b.size > maxWhole || left < 0 || r.Known.Redact(content) != content
			return content, err
		}
		before, oldErr := read(c.OldMode, c.OldBlob)
		after, newErr := read(c.NewMode, c.NewBlob)
		if err := cmp.Or(oldErr, newErr); err != nil {
			return err
		}
		if c.Policy = (&facts.PolicyFile{Unread: unread}); !unread {
			c.Policy.Before, c.Policy.After = strings.ToValidUTF8(before, "\ufffd"), strings.ToValidUTF8(after, "\ufffd")
		}
	}
	return nil
}
