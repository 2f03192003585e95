package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
)

// A Client is one approver at one service. It is not safe for concurrent use.
// The boundary's errors come through it as they are.
type Client struct {
	origin       string
	signer       attest.AnySigner
	session      session
	web          *http.Client
	destinations map[string]string // by action
}

// Connect returns a client with the first of the signers that the service knows as an approver.
func Connect(ctx context.Context, service config.Place, signers ...attest.AnySigner) (*Client, error) {
	c := &Client{origin: service.String(), destinations: map[string]string{}, web: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	// Only the first answer has a deadline: a release takes as long as its push.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := errors.New("there is no key to sign with; name yours with --key FILE, or add it to ssh-agent")
	for _, c.signer = range signers {
		c.session = session{}
		if err = c.do(ctx, "GET", "approver", nil, &approver{}); !errors.Is(err, approvers.ErrNotAnApprover) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// send returns the body of a successful answer.
func (c *Client) send(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.origin+Prefix+path, &encoded)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if err := c.authorize(request, encoded.Bytes()); err != nil {
		return nil, fmt.Errorf("cannot sign the request: %w", err)
	}
	response, err := c.web.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w; check the URL, and that \"git escrow serve\" runs there", c.origin, errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := &problem{}
	if json.NewDecoder(io.LimitReader(response.Body, mostBodyBytes)).Decode(refusal) != nil || refusal.Code == "" {
		return nil, fmt.Errorf("%s answers with status %d, and not as escrow does; check the URL and any proxy", c.origin, response.StatusCode)
	}
	return nil, refusal
}

func (c *Client) do(ctx context.Context, method, path string, body, result any) error {
	answer, err := c.send(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	if err := json.NewDecoder(answer).Decode(result); err != nil {
		return fmt.Errorf("cannot read the answer of %s: %w; check the URL and any proxy", c.origin, err)
	}
	return nil
}

func (c *Client) list(ctx context.Context, method, path string, body any) (list actionList, records []*ledger.Record, err error) {
	if err := c.do(ctx, method, path, body, &list); err != nil {
		return list, nil, err
	}
	records = make([]*ledger.Record, len(list.Actions))
	for i, a := range list.Actions {
		if records[i], err = a.record(); err != nil {
			return list, nil, err
		}
		c.destinations[a.ID] = a.Destination
	}
	return list, records, nil
}

// about calls an operation on an action, whose answer has at least one.
func (c *Client) about(ctx context.Context, method, id, operation string, body any) ([]*ledger.Record, error) {
	_, records, err := c.list(ctx, method, "actions/"+id+"/"+operation, body)
	if err == nil && len(records) == 0 {
		err = fmt.Errorf("%.8s has ended meanwhile; look at it again", id)
	}
	return records, err
}

// Items returns the actions that have not ended, or all, oldest first.
func (c *Client) Items(ctx context.Context, all bool) (items []queue.Item, err error) {
	for {
		list, page, err := c.list(ctx, "GET", fmt.Sprintf("actions?all=%t&offset=%d", all, len(items)), nil)
		for i, r := range page {
			items = append(items, queue.Item{Record: r, TaskInfo: list.Actions[i].TaskInfo, Outlook: list.Actions[i].Outlook})
		}
		if err != nil || !list.More || len(page) == 0 {
			return items, err
		}
	}
}

// Find is Boundary.Find. Of a task it knows only the id.
func (c *Client) Find(ctx context.Context, id string) (*ledger.Task, []*ledger.Record, error) {
	if strings.Trim(id, "./") == "" {
		return nil, nil, fmt.Errorf("%q is not an id", id)
	}
	list, records, err := c.list(ctx, "GET", "subjects/"+url.PathEscape(id), nil)
	if err == nil && list.Task == "" && len(records) != 1 {
		err = fmt.Errorf("%s answers with no action; check the URL and any proxy", c.origin)
	}
	if err != nil || list.Task == "" {
		return nil, records, err
	}
	task := &ledger.Task{}
	task.ID = list.Task
	return task, records, nil
}

// Unit is Boundary.Unit.
func (c *Client) Unit(ctx context.Context, r *ledger.Record) ([]*ledger.Record, error) {
	return c.about(ctx, "GET", r.ID, "unit", nil)
}

// Examine is Boundary.Examine.
func (c *Client) Examine(ctx context.Context, id string) ([]*ledger.Record, error) {
	return c.about(ctx, "POST", id, "examine", nil)
}

// AllowableDestination is Boundary.AllowableDestination, for a record from this client.
func (c *Client) AllowableDestination(r *ledger.Record) string { return c.destinations[r.ID] }

// Show prints actions as "show" does. It fails if one is no longer as its record has it.
func (c *Client) Show(ctx context.Context, p *display.Printer, records []*ledger.Record) error {
	for i, r := range records {
		if i > 0 {
			p.Gap()
		}
		if err := c.show(ctx, p, r); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) show(ctx context.Context, p *display.Printer, r *ledger.Record) error {
	lines, err := c.send(ctx, "GET", "actions/"+r.ID+"/text?shown="+boundary.Shown([]*ledger.Record{r}), nil)
	if err != nil {
		return err
	}
	defer lines.Close()
	return p.Replay(lines)
}

// Patch writes an action's change for git apply, and returns the paths that it leaves out.
func (c *Client) Patch(ctx context.Context, r *ledger.Record, w io.Writer) ([]string, error) {
	var answer patch
	if err := c.do(ctx, "GET", "actions/"+r.ID+"/patch", nil, &answer); err != nil {
		return nil, err
	}
	_, err := w.Write(answer.Patch)
	return answer.LeftOut, err
}

// Approve drafts and signs a pass for each record of a unit, here, and submits them.
func (c *Client) Approve(ctx context.Context, unit []*ledger.Record, reason string, allowDestination bool) ([]*ledger.Record, error) {
	var me approver
	if err := c.do(ctx, "GET", "approver", nil, &me); err != nil {
		return nil, err
	}
	passes := make([]attest.Pass, len(unit))
	for i, r := range unit {
		passes[i] = approvers.Draft(r, me.Name, attest.RolePerson, me.Now, time.Duration(me.PassTTL)*time.Millisecond)
		if err := passes[i].SignWith(c.signer); err != nil {
			return nil, fmt.Errorf("cannot sign the pass: %w", err)
		}
	}
	outcome, err := c.about(ctx, "POST", unit[0].ID, "approve", approval{passes, allowDestination, reason})
	if refusal := (*problem)(nil); err != nil && !errors.As(err, &refusal) {
		err = fmt.Errorf("%s may have landed, and \"git escrow show --server %s %[1]s\" tells: %[3]w", unit[0].Short(), c.origin, err)
	}
	return outcome, err
}

// Discard drops an action in the approver's name.
func (c *Client) Discard(ctx context.Context, id, reason string) error {
	_, err := c.about(ctx, "POST", id, "discard", dismissal{Reason: reason})
	return err
}

// DiscardAll does at the service what Boundary.DiscardAll does.
func (c *Client) DiscardAll(ctx context.Context, records []*ledger.Record, reason string) error {
	for _, unit := range boundary.Units(records) {
		if _, err := c.about(ctx, "POST", unit[0].ID, "discard", dismissal{Reason: reason, Whole: true}); err != nil {
			return err
		}
	}
	return nil
}

// Note keeps the approver's words about an action.
func (c *Client) Note(ctx context.Context, id, words string) error {
	_, err := c.about(ctx, "POST", id, "note", dismissal{Reason: words})
	return err
}

// Link returns a one-time link that signs the approver in to the service's review pages.
func (c *Client) Link(ctx context.Context) (string, error) {
	var answer link
	if err := c.do(ctx, "POST", "links", nil, &answer); err != nil {
		return "", err
	}
	return c.origin + "/" + strings.TrimPrefix(answer.Path, "/"), nil
}
