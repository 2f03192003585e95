package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// A history is the commits and the tag that verify or attest was asked about.
type history struct {
	base, tip string // commits; an empty base means all of history
	baseTag   string // the tag that stands in for a base that was not given
	tag       provenance.Tag
}

// findHistory reads BASE..TIP and --tag. TIP defaults to the tag, else to HEAD.
// With findBase, BASE defaults to the last tag that verifies.
func findHistory(c *cli.Context, checker *provenance.Checker, findBase bool) (h history, err error) {
	written := c.Args().First()
	if c.IsSet("tag") {
		if h.tag, err = checker.Tag(c.Context, c.String("tag")); err != nil {
			return h, err
		}
	}
	if strings.Contains(written, "..") || written != "" && !findBase {
		h.base, h.tip, err = resolveRange(c, checker.Repo, written)
		findBase = false
	} else {
		h.tip, err = checker.Commit(c.Context, cmp.Or(written, h.tag.ID, "HEAD"))
	}
	if err != nil {
		return h, err
	}
	if h.tag.ID != "" {
		if tagged, err := checker.Commit(c.Context, h.tag.ID); err != nil {
			return h, err
		} else if tagged != h.tip {
			return h, exitError{status: exitDenied, err: fmt.Errorf("the tag %q is at %s, and TIP is %s; check the commit that is tagged", h.tag.Name(), text.Short(tagged), text.Short(h.tip))}
		}
	}
	if findBase {
		last, err := checker.LastVerified(c.Context, h.tip)
		if err != nil || last.ID == "" {
			return h, err
		}
		h.baseTag = last.Name()
		h.base, err = checker.Commit(c.Context, last.ID)
		return h, err
	}
	return h, nil
}

// since says where the commits start, to follow their count.
func (h history) since() string {
	if h.base == "" {
		return " since the start of history"
	}
	return " since " + text.Line(cmp.Or(h.baseTag, text.Short(h.base)))
}

// argument is the range as attest takes it.
func (h history) argument() string {
	if h.base == "" {
		return h.tip[:12]
	}
	return h.base[:12] + ".." + h.tip[:12]
}
