package git

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// ErrNoAtomic means that a remote cannot take several refs as all or none.
// Nothing was sent.
var ErrNoAtomic = errors.New("it does not support atomic pushes")

// A Push moves refs on a remote, each only if it is at its Old. That is a force:
// the caller has decided that the move is right.
type Push struct {
	Updates []RefUpdate // several go as one atomic push
	Options []string
	Message func(line string) // hears what the remote says, as it says it
}

// A Rejection is why a remote did not move a ref.
type Rejection struct {
	Ref    string
	Reason string
	Moved  bool // the ref was not at its Old
	Along  bool // nothing was wrong with this ref; another of the push was rejected
}

// Push sends a fresh pack with just what the updates need. If there is no error
// and no rejection, the remote has them all; with rejections, it has none. After
// an error for which NeverReached is false, they may have landed.
func (u *Upstream) Push(ctx context.Context, from *Repo, p Push) ([]Rejection, error) {
	args := []string{"push", "--porcelain", "--no-progress", "--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--no-force-if-includes"}
	if len(p.Updates) > 1 {
		args = append(args, "--atomic")
	}
	for _, option := range p.Options {
		args = append(args, "--push-option="+option)
	}
	specs := []string{"--", u.URL}
	for _, update := range p.Updates {
		args = append(args, "--force-with-lease="+update.Ref+":"+update.Old)
		if update.New != "" {
			update.New += "^{object}" // a bare id would mean a branch of that name, if there were one
		}
		specs = append(specs, update.New+":"+update.Ref)
	}
	settings := []string{"push.pushOption", "", "push.negotiate", "false", "core.bigFileThreshold", "32m", "advice.pushUpdateRejected", "false"}
	c := u.git(from, settings, append(args, specs...)...)
	c.stderr = &lineWriter{each: func(line string, end byte) {
		if said, ok := strings.CutPrefix(line, "remote:"); ok && end == '\n' && p.Message != nil {
			p.Message(strings.TrimRight(strings.TrimPrefix(said, " "), " "))
		}
	}}
	out, err := c.output(ctx)
	if gitSaid(err, "does not support --atomic") {
		return nil, ErrNoAtomic
	}
	landed, rejections := readPorcelain(string(out))
	if len(rejections) == len(p.Updates) || len(rejections) > 0 && !anyMoved(landed) {
		return rejections, nil
	}
	for _, update := range p.Updates {
		if _, ok := landed[update.Ref]; !ok {
			if err == nil {
				err = fmt.Errorf("the remote did not say what became of %q", update.Ref)
			}
			return nil, err
		}
	}
	return nil, nil
}

// readPorcelain returns the flag of each ref that is where it should be, and the
// rejections. A ref of which the remote said nothing is in neither.
func readPorcelain(out string) (landed map[string]string, rejections []Rejection) {
	landed = map[string]string{}
	for line := range strings.Lines(out) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 3)
		if len(fields) != 3 {
			continue
		}
		flag, ref, summary := fields[0], fields[1][strings.LastIndex(fields[1], ":")+1:], fields[2]
		_, reason, _ := strings.Cut(strings.TrimSuffix(summary, ")"), "] (")
		switch {
		case flag != "!":
			landed[ref] = flag
		case strings.HasPrefix(summary, "[rejected]"), strings.HasPrefix(summary, "[remote rejected]"):
			rejections = append(rejections, Rejection{
				Ref: ref, Reason: reason, Moved: reason == "stale info", Along: strings.HasPrefix(reason, "atomic push fail"),
			})
		}
	}
	return landed, rejections
}

func anyMoved(landed map[string]string) bool {
	for _, flag := range landed {
		if flag != "=" {
			return true
		}
	}
	return false
}
