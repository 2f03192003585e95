package shadowremote

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"example.com/git-escrow/shadowremote/internal/smarthttp"
)

// maxFetchRequest leaves room for half a million wanted objects.
const maxFetchRequest = 32 << 20

// upload answers one request of a fetch.
func (h *handler) upload(x *smarthttp.Exchange) {
	body, err := io.ReadAll(x.Content(maxFetchRequest, errors.New("the fetch asks for too much at once; fetch it in parts")))
	var request *smarthttp.FetchRequest
	if err == nil {
		request, err = smarthttp.ReadFetch(body)
	}
	switch {
	case err != nil:
	case string(body) == smarthttp.Flush: // the probe before a large request
	case request.Command == "ls-refs":
		err = h.listRefs(x, request)
	case request.Command == "fetch" || request.Command == "":
		err = h.sendObjects(x, request, body)
	default:
		err = fmt.Errorf("unknown command %q", request.Command)
	}
	if err != nil {
		x.Fail(err)
		x.DiscardRest()
	}
}

func (h *handler) sendObjects(x *smarthttp.Exchange, request *smarthttp.FetchRequest, body []byte) error {
	ctx := x.Context()
	x.Sideband = request.Flags["sideband-all"] && !request.Flags["no-progress"]
	// The client asks for what it was shown, so the latest listing will do.
	s, err := h.remote.sync(ctx, time.Time{}, h.progress(x))
	if err == nil {
		err = h.remote.fetchWanted(ctx, s, request.Wants, h.progress(x))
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
