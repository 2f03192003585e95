package provenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"example.com/git-escrow/internal/text"
)

// A Span is the commits and the tag that verify or attest was asked about.
type Span struct {
	Base, Tip string // commits; an empty Base means all of history
	BaseTag   string // the tag that stands in for a base that was not given
	Tag       Tag
}

// ErrOtherCommit means that a span's tag is not at its tip.
var ErrOtherCommit = errors.New("check the commit that is tagged")

// Complete checks that a span's tag is at its tip. With findBase, it starts the span at the last tag that verifies.
func (c *Checker) Complete(ctx context.Context, s Span, findBase bool) (Span, error) {
	if s.Tag.ID != "" {
		if tagged, err := c.Commit(ctx, s.Tag.ID); err != nil {
			return s, err
		} else if tagged != s.Tip {
			return s, fmt.Errorf("the tag %q is at %s, and TIP is %s; %w", s.Tag.Name(), text.Short(tagged), text.Short(s.Tip), ErrOtherCommit)
		}
	}
	if !findBase {
		return s, nil
	}
	last, err := c.LastVerified(ctx, s.Tip)
	if err == nil && last.ID != "" {
		s.BaseTag = last.Name()
		s.Base, err = c.Commit(ctx, last.ID)
	}
	return s, err
}

// Since says where the commits start, to follow their count.
func (s Span) Since() string {
	if s.Base == "" {
		return " since the start of history"
	}
	return " since " + text.Line(cmp.Or(s.BaseTag, text.Short(s.Base)))
}

// argument is the range as attest takes it.
func (s Span) argument() string {
	if s.Base == "" {
		return s.Tip[:12]
	}
	return s.Base[:12] + ".." + s.Tip[:12]
}
