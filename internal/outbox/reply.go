package outbox

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/registry"
)

const (
	replyVersion = 1
	replyLife    = 7 * 24 * time.Hour
)

// acceptOnlyGzip asks for a reply that escrow can look into.
func acceptOnlyGzip(header http.Header) {
	if strings.Contains(header.Get("Accept-Encoding"), "gzip") && header.Get("Range") == "" {
		header.Set("Accept-Encoding", "gzip")
	} else if header.Get("Accept-Encoding") != "" {
		header.Set("Accept-Encoding", "identity")
	}
}

// cleanReply returns a reply's headers and body as the task may have them:
// unpacked where escrow has to look inside, and without the credential.
func cleanReply(reply *http.Response, c *credential) (http.Header, io.Reader, error) {
	header, body := proxy.EndToEnd(reply.Header), io.Reader(reply.Body)
	header.Del("Alt-Svc")
	coding := strings.ToLower(strings.Join(header.Values("Content-Encoding"), ","))
	switch {
	case coding == "" || coding == "identity" || reply.Body == http.NoBody:
	case coding == "gzip" && (c != nil || reply.Request.Header.Get("Accept-Encoding") == "gzip" && !registry.IsPublic(placeOf(reply.Request).Authority())):
		if unpacked, err := gzip.NewReader(body); err == nil {
			body = unpacked
		} else if errors.Is(err, io.EOF) { // a server may label an empty body so
			body = http.NoBody
		} else {
			return nil, nil, errors.New("the reply is not the gzip that it claims to be")
		}
		header.Del("Content-Encoding")
		header.Del("Content-Length")
	case c != nil:
		return nil, nil, errors.New("the reply is in an encoding in which escrow cannot look for its credential")
	}
	switch packed := header.Get("Grpc-Encoding"); {
	case c == nil:
		return header, body, nil
	case packed != "" && packed != "identity":
		return nil, nil, errors.New("the reply is compressed, so escrow cannot look for its credential; turn the client's compression off")
	case inspect.IsGRPC(header):
		body = proxy.GRPCFrames(body)
	}
	body, err := forgeapi.MaskFields(reply, &scrubber{source: body, credential: c})
	return c.scrubHeader(header), body, err
}

// A keptReply is the answer to a staged request. It may hold a new secret, so
// it is kept in files that only the user can read, or sealed if other nodes need it.
type keptReply struct {
	Version int         `json:"version"`
	Status  int         `json:"status"`
	Header  http.Header `json:"header"`
	Trailer http.Header `json:"trailer,omitempty"`
	Problem string      `json:"problem"` // why the body is missing, if it is
}

func (d *Door) replyFile(id, part string) string {
	return filepath.Join(d.boundary.Home().State, "replies", id+"."+part)
}

// keepReply writes the body first, so that a reply with a head is whole.
func (d *Door) keepReply(id string, reply *http.Response, c *credential) error {
	dir, err := d.boundary.Home().Dir("replies")
	if err != nil {
		return err
	}
	dropOldReplies(dir)
	kept := keptReply{Version: replyVersion, Status: reply.StatusCode}
	header, body, err := cleanReply(reply, c)
	if err == nil {
		kept.Header, err = header, d.keepBody(id, body)
		kept.Trailer = c.scrubHeader(reply.Trailer)
	}
	if err != nil {
		kept.Problem = proxy.Cause(err)
		_ = d.dropReply(id)
	}
	encoded, err := json.Marshal(kept)
	if err == nil {
		err = os.WriteFile(d.replyFile(id, "new"), encoded, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(d.replyFile(id, "new"), d.replyFile(id, "json"))
}

func (d *Door) keepBody(id string, body io.Reader) error {
	file, err := os.OpenFile(d.replyFile(id, "body"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	limit, out := d.boundary.Settings().Limits.RequestSize, bufio.NewWriter(file)
	n, err := io.Copy(out, io.LimitReader(body, int64(limit)+1))
	if n > int64(limit) {
		err = proxy.TooLarge("the reply is too large to keep", limit)
	}
	return errors.Join(err, out.Flush(), file.Close())
}

// openReply returns the reply to an action and its body, or nil if none is kept.
func (d *Door) openReply(id string) (*keptReply, io.ReadCloser, error) {
	if kept, body, err := d.openSharedReply(id); kept != nil || err != nil {
		return kept, body, err
	}
	return d.openOwnReply(id)
}

func (d *Door) openOwnReply(id string) (*keptReply, io.ReadCloser, error) {
	encoded, err := os.ReadFile(d.replyFile(id, "json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	var kept keptReply
	if err := json.Unmarshal(encoded, &kept); err != nil || kept.Version != replyVersion {
		return nil, nil, errors.New("the kept reply is damaged, or a newer git-escrow wrote it")
	}
	if kept.Problem != "" {
		return &kept, http.NoBody, nil
	}
	body, err := os.Open(d.replyFile(id, "body"))
	if err != nil {
		return nil, nil, err
	}
	return &kept, body, nil
}

func (d *Door) dropReply(id string) error {
	return errors.Join(d.dropOwnReply(id), d.dropSharedReply(id))
}

func (d *Door) dropOwnReply(id string) error {
	for _, part := range []string{"json", "body"} {
		if err := os.Remove(d.replyFile(id, part)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func dropOldReplies(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > replyLife {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
