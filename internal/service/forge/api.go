package forge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/text"
)

const (
	maxReply = 32 << 20
	maxPages = 200
)

// A redirect is not followed, so that the token goes to one place only.
var web = &http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// An api makes the requests to one forge.
type api struct {
	root, host, token string
	countsPages       bool // its lists do not all say whether there is more
}

type object = map[string]any

// A refusal is an answer other than success.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refusedWith(err error, statuses ...int) bool {
	var r *refusal
	return errors.As(err, &r) && slices.Contains(statuses, r.status)
}

func (a api) get(ctx context.Context, path string, into any) error {
	return a.call(ctx, http.MethodGet, path, nil, into)
}

// find is get for something that may not exist.
func (a api) find(ctx context.Context, path string, into any) (bool, error) {
	err := a.get(ctx, path, into)
	if refusedWith(err, http.StatusNotFound) {
		return false, nil
	}
	return err == nil, err
}

// later returns a write, for a Gap.
func (a api) later(method, path string, body any) func(context.Context) error {
	return func(ctx context.Context) error { return a.call(ctx, method, path, body, nil) }
}

func (a api) call(ctx context.Context, method, path string, body, into any) error {
	reply, _, err := a.send(ctx, method, path, body)
	if err != nil || into == nil {
		return err
	}
	return a.decode(reply, into)
}

func (a api) decode(reply []byte, into any) error {
	if json.Unmarshal(reply, into) != nil {
		return fmt.Errorf("%s does not answer as this kind of forge does; check the kind and the address", a.root)
	}
	return nil
}

func (a api) send(ctx context.Context, method, path string, body any) ([]byte, http.Header, error) {
	var content io.Reader
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, nil, err
		}
		content = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, a.root+path, content)
	if err != nil {
		return nil, nil, err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + a.token}, "Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {"git-escrow"},
	}
	response, err := web.Do(request)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot reach %s: %w", a.host, errors.Unwrap(err))
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the answer of %s: %w", a.host, err)
	}
	if response.StatusCode/100 != 2 {
		return nil, nil, a.explain(method, path, response.StatusCode, reply)
	}
	return reply, response.Header, nil
}

func (a api) explain(method, path string, status int, reply []byte) error {
	path, _, _ = strings.Cut(path, "?")
	message := fmt.Sprintf("%s answers %s %s with %d", a.host, method, path, status)
	var said struct{ Message string }
	if _ = json.Unmarshal(reply, &said); said.Message != "" {
		message += fmt.Sprintf(" %.200q", strings.ReplaceAll(said.Message, a.token, "(the token)"))
	}
	switch {
	case status/100 == 3:
		message += "; if the repository has moved, give its new address"
	case status == http.StatusUnauthorized:
		message += "; check that the token is whole, and has not expired"
	case status == http.StatusForbidden, status == http.StatusNotFound:
		message += "; check the address, and that the token is one of the repository's admins'"
	}
	return &refusal{status, text.Line(message)}
}

var nextLink = regexp.MustCompile(`<([^>]*)>; *rel="next"`)

// list reads every page. A list that is cut short is an error, since its end may undo its start.
func list[T any](ctx context.Context, a api, path string, query url.Values) (all []T, err error) {
	if query == nil {
		query = url.Values{}
	}
	if a.countsPages {
		query.Set("limit", "50")
	} else {
		query.Set("per_page", "100")
	}
	var last []byte
	for n := 1; n <= maxPages; n++ {
		if a.countsPages {
			query.Set("page", strconv.Itoa(n))
		}
		reply, header, err := a.send(ctx, http.MethodGet, path+"?"+query.Encode(), nil)
		if err != nil {
			return nil, err
		}
		var page []T
		if err := a.decode(reply, &page); err != nil {
			return nil, err
		} else if len(page) == 0 || bytes.Equal(reply, last) { // some lists come whole on every page
			return all, nil
		}
		if all, last = append(all, page...), reply; a.countsPages {
			continue
		}
		next := nextLink.FindStringSubmatch(header.Get("Link"))
		if next == nil {
			return all, nil
		}
		link, err := url.Parse(next[1])
		if err != nil {
			return nil, err
		}
		query = link.Query() // and not its host
	}
	return nil, fmt.Errorf("%s has more than %d pages of %s", a.host, maxPages, path)
}

// escapePath escapes each name of a path, and the brackets that would end a link.
func escapePath(path string) string {
	return strings.NewReplacer("%2F", "/", "(", "%28", ")", "%29").Replace(url.PathEscape(path))
}

func anchor(line int) string {
	if line <= 0 {
		return ""
	}
	return "#L" + strconv.Itoa(line)
}
