package shadowremote

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// checkName refuses a name by which a push could move another ref than the one
// that is judged, here or on a case-blind server, or could be taken for it.
func checkName(u git.RefUpdate, s *snapshot) error {
	if !git.ValidRef(u.Ref) || strings.Count(u.Ref, "/") < 2 {
		return errors.New("git does not allow that name for a ref; choose another")
	}
	if target := s.Symbolic[u.Ref]; target != "" {
		return fmt.Errorf("on the real remote this is another name for %q; push to that", target)
	}
	// Git completes even a full name, and would push to one of these.
	for _, prefix := range []string{"refs/", "refs/heads/", "refs/tags/", "refs/remotes/"} {
		if s.IDs[prefix+u.Ref] != "" {
			return fmt.Errorf("the real remote has a ref %q, which makes this name ambiguous; have that one removed", prefix+u.Ref)
		}
	}
	if u.Old != "" || u.New == "" {
		return nil
	}
	short := strings.SplitN(u.Ref, "/", 3)[2]
	switch {
	case change.HoldsSecret(u.Ref):
		return errors.New("the name holds a secret; choose another")
	case strings.HasPrefix(short, "refs/"), git.IsID(strings.ToLower(short)), short == "HEAD" && !strings.HasPrefix(u.Ref, "refs/remotes/"):
		return fmt.Errorf("git would read %q as something else than this ref; choose another name", short)
	}
	looks := appearance(u.Ref)
	for ref := range s.IDs {
		if ref != u.Ref && mirrored(ref) && appearance(ref) == looks {
			return fmt.Errorf("the name can be mistaken for %q, which the real remote has; choose another", ref)
		}
	}
	return nil
}

// checkTwins refuses a new ref that can be mistaken for another new one of its push.
func checkTwins(u git.RefUpdate, others []git.RefUpdate) error {
	if u.Old != "" || u.New == "" {
		return nil
	}
	looks := appearance(u.Ref)
	for _, other := range others {
		if other.Old == "" && appearance(other.Ref) == looks {
			return fmt.Errorf("the name can be mistaken for %q, which this push makes too; choose another", other.Ref)
		}
	}
	return nil
}

// Cyrillic and Greek letters, and the Latin ones that they look like.
const (
	foreignLetters = "аеорсухіјѕԁһӏԛԝвкмнтαεικνορτυχıɡ"
	latinLetters   = "aeopcyxijsdhlqwbkmhtaeikvoptuxig"
)

// appearance is the same for names that a reader or a file system takes for one.
func appearance(ref string) string {
	if !strings.ContainsFunc(ref, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(ref)
	}
	if !utf8.ValidString(ref) {
		return ref
	}
	return strings.Map(func(r rune) rune {
		if i := strings.IndexRune(foreignLetters, r); i >= 0 {
			return rune(latinLetters[utf8.RuneCountInString(foreignLetters[:i])])
		} else if text.Hidden(r) {
			return -1
		}
		return r
	}, strings.ToLower(norm.NFKC.String(ref)))
}
