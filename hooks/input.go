package hooks

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
)

// parseUpdates reads a hook's input. It is the client's claim, which git has
// not checked yet, so whatever is not plainly a list of updates is refused.
func parseUpdates(input string, most int) ([]git.RefUpdate, error) {
	var updates []git.RefUpdate
	seen := map[string]bool{}
	number := 0
	for line := range strings.Lines(input) {
		number++
		if line = strings.TrimSuffix(line, "\n"); line == "" {
			continue // Gitea's dispatcher turns no input into an empty line
		}
		fields := strings.SplitN(line, " ", 3)
		switch {
		case len(fields) != 3 || !git.IsID(fields[0]) || !git.IsID(fields[1]) || len(fields[0]) != len(fields[1]):
			return nil, refusef("line %d of the hook's input is not \"OLD NEW REF\": %.100q", number, line)
		case !git.ValidRef(fields[2]):
			return nil, refusef("%.200q is not a valid name for a ref; choose another", fields[2])
		case seen[fields[2]]:
			return nil, refusef("the push names %q twice", fields[2])
		case len(updates) == most:
			return nil, &config.LimitError{What: "the push has too many refs", Setting: "push_refs", Limit: most}
		}
		seen[fields[2]] = true
		updates = append(updates, git.RefUpdate{Ref: fields[2], Old: git.OrNone(fields[0]), New: git.OrNone(fields[1])})
	}
	return updates, nil
}

// parseOptions returns the push options that are meant for the forge.
func parseOptions(env environment) (options []string, err error) {
	for i := 0; ; i++ {
		option, ok := env["GIT_PUSH_OPTION_"+strconv.Itoa(i)]
		if !ok {
			return options, nil
		} else if err := change.CheckOption(option); err != nil {
			return nil, refusal{err}
		} else if !strings.HasPrefix(option, "escrow.") {
			options = append(options, option)
		}
	}
}

// checkClaim compares an update with the ref as it really is. Git deletes a ref
// without comparing it at all if the client claims an object that it lacks.
func checkClaim(u git.RefUpdate, refs *git.RefTable) error {
	if target, ok := refs.Aliases[u.Ref]; ok {
		return refusef("%q is another name for %q; push to that", u.Ref, target)
	}
	if refs.Tips[u.Ref] != u.Old {
		return refusef("%q is not where this push expects it; fetch, and push again", u.Ref)
	}
	return nil
}

// A refusal is an error that the pusher can mend, and the admin need not hear of.
type refusal struct{ error }

func refusef(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// checkSize refuses a quarantine whose files are larger than the limit.
func checkSize(quarantine []string, most config.Size) error {
	var total config.Size
	for _, dir := range quarantine {
		err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				total += config.Size(info.Size())
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("cannot read the pushed objects in %s: %w", dir, err)
		}
	}
	if total > most {
		return &config.LimitError{What: "the push is too large", Setting: "push_size", Limit: most}
	}
	return nil
}
