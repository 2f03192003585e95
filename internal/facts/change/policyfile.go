package change

import (
	"cmp"
	"path"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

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
