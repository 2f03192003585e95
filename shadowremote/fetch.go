package shadowremote

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// maxFetchRequest leaves room for half a million wanted objects.
const maxFetchRequest = 32 << 20

// A fetchRequest is what escrow needs to know of a request to upload-pack.
type fetchRequest struct {
	command  string // in protocol version 2
	wants    map[string]bool
	prefixes []string
	flags    map[string]bool
}

func readFetch(body []byte) (*fetchRequest, error) {
	request := &fetchRequest{wants: map[string]bool{}, flags: map[string]bool{}}
	for r := bytes.NewReader(body); r.Len() > 0; {
		line, err := readPacket(r)
		word, rest, _ := strings.Cut(line, " ")
		switch {
		case errors.Is(err, errFlush), errors.Is(err, errDelimiter):
		case err != nil:
			return nil, err
		case strings.HasPrefix(line, "command="):
			request.command = strings.TrimPrefix(line, "command=")
		case word == "want":
			id, _, _ := strings.Cut(rest, " ")
			request.wants[id] = true
		case word == "ref-prefix":
			request.prefixes = append(request.prefixes, rest)
		case rest == "":
			request.flags[word] = true
		}
	}
	return request, nil
}

// asksFor reports whether to list a ref. A server may list more than was asked
// for, which beats trying each of very many prefixes on each ref.
func (r *fetchRequest) asksFor(ref string) bool {
	return len(r.prefixes) == 0 || len(r.prefixes) > 256 || hasAnyPrefix(ref, r.prefixes)
}

// upload answers one request of a fetch.
func (h *handler) upload(x *exchange) {
	body, err := io.ReadAll(x.content(maxFetchRequest, errors.New("the fetch asks for too much at once; fetch it in parts")))
	var request *fetchRequest
	if err == nil {
		request, err = readFetch(body)
	}
	switch {
	case err != nil:
	case string(body) == flushPacket: // the probe before a large request
	case request.command == "ls-refs":
		err = h.listRefs(x, request)
	case request.command == "fetch" || request.command == "":
		err = h.sendObjects(x, request, body)
	default:
		err = fmt.Errorf("unknown command %q", request.command)
	}
	if err != nil {
		x.fail(err)
		x.discardRest()
	}
}

func (h *handler) sendObjects(x *exchange, request *fetchRequest, body []byte) error {
	ctx := x.Context()
	x.sideband = request.flags["sideband-all"] && !request.flags["no-progress"]
	// The client asks for what it was shown, so the latest listing will do.
	s, err := h.remote.sync(ctx, time.Time{}, h.progress(x))
	if err == nil {
		err = h.remote.fetchWanted(ctx, s, request.wants, h.progress(x))
	}
	if err != nil {
		return err
	}
	_, staged, err := h.withStaged(ctx, s)
	if err != nil {
		return err
	}
	repo := h.remote.mirror(s.format)
	for _, record := range staged {
		st, err := h.stageOf(ctx, record)
		if err != nil {
			return err
		}
		repo = st.over(repo)
	}
	return repo.UploadPack(ctx, wantsV2(x.Request), bytes.NewReader(body), x)
}
