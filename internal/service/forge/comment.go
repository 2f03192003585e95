package forge

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

// commentMark starts escrow's comment. Anyone can write it, so the author must be escrow too.
const commentMark = "<!-- git-escrow -->\n"

type comment struct {
	id     int64
	author User
	body   string
}

// A thread is the comments of one pull request.
type thread struct {
	comments []comment
	add      string // the path that takes a new one
	edit     string // with the id after it, the path that changes one
	method   string // of that change
}

func (t thread) keep(ctx context.Context, a api, self func(context.Context, string) (User, error), body string, create bool) error {
	body = commentMark + strings.TrimSpace(body)
	for _, c := range t.comments {
		if !strings.HasPrefix(c.body, commentMark) {
			continue
		}
		me, err := self(ctx, "")
		isJob := refusedWith(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound) // a job's token has no user
		switch {
		case err != nil && !isJob:
			return err
		case isJob && c.author.Login != "github-actions[bot]" && c.author.ID >= 0, !isJob && c.author.ID != me.ID:
		case strings.TrimSpace(c.body) == body:
			return nil
		default:
			return a.call(ctx, t.method, fmt.Sprintf("%s/%d", t.edit, c.id), object{"body": body}, nil)
		}
	}
	if !create {
		return nil
	}
	return a.call(ctx, http.MethodPost, t.add, object{"body": body}, nil)
}
