package shadowremote

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/shadowremote/internal/smarthttp"
)

// Git LFS talks to escrow alone, and so never sees the real remote's addresses or
// credentials. An upload waits in a folder of its uploader's own, until a push
// that points to it takes it into its stage.
const (
	lfsRoot      = "/info/lfs/"
	lfsMediaType = "application/vnd.git-lfs+json"
	uploadsDir   = "uploads"
	maxLFSBatch  = 4 << 20
)

type lfsObject struct {
	OID           string               `json:"oid"`
	Size          int64                `json:"size"`
	Authenticated bool                 `json:"authenticated,omitempty"`
	Actions       map[string]lfsAction `json:"actions,omitempty"`
	Error         *lfsError            `json:"error,omitempty"`
}

type lfsAction struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header,omitempty"`
}

type lfsError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (o lfsObject) valid() bool { return len(o.OID) == 64 && git.IsID(o.OID) && o.Size >= 0 }

// uploads is the folder with the session's own uploads.
func (h *handler) uploads() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", h.session.Actor.Name, h.session.Task, h.remote.name))
	return filepath.Join(h.b.Home().State, uploadsDir, hex.EncodeToString(sum[:12]))
}

func (h *handler) serveLFS(x *smarthttp.Exchange) {
	route := x.URL.Path[strings.LastIndex(x.URL.Path, lfsRoot)+len(lfsRoot):]
	oid, size, _ := strings.Cut(strings.TrimPrefix(route, "objects/"), "/")
	object := lfsObject{OID: oid, Size: -1}
	if n, err := strconv.ParseInt(size, 10, 64); err == nil {
		object.Size = n
	}
	status, err := http.StatusNotFound, errors.New("escrow serves Git LFS objects, and no locks")
	switch {
	case x.Method == http.MethodPost && route == "objects/batch":
		status, err = http.StatusUnprocessableEntity, h.lfsBatch(x)
	case x.Method == http.MethodPut && object.valid():
		status, err = http.StatusUnprocessableEntity, h.lfsUpload(x, object)
	case x.Method == http.MethodGet && object.valid():
		err = h.lfsDownload(x, object)
	}
	if err != nil {
		x.Response.WriteHeader(status)
		_ = json.NewEncoder(x).Encode(lfsError{Code: status, Message: smarthttp.ErrorLine(err)})
		x.DiscardRest()
	}
}

func (h *handler) lfsBatch(x *smarthttp.Exchange) error {
	var batch struct {
		Operation string      `json:"operation"`
		Objects   []lfsObject `json:"objects"`
	}
	if err := json.NewDecoder(x.Content(maxLFSBatch, errors.New("it is too large"))).Decode(&batch); err != nil {
		return fmt.Errorf("cannot read the Git LFS request: %w", err)
	}
	if batch.Operation != "upload" && batch.Operation != "download" {
		return fmt.Errorf("unknown Git LFS operation %q", smarthttp.Brief(batch.Operation))
	}
	scheme := "http"
	if x.TLS != nil || x.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	base := scheme + "://" + x.Host + strings.TrimSuffix(x.URL.EscapedPath(), "batch")
	header := map[string]string{}
	if own := x.Header.Get("Authorization"); own != "" {
		header["Authorization"] = own
	}
	limits, answers := h.b.Settings().Limits, []lfsObject{}
	for _, asked := range batch.Objects {
		object := lfsObject{OID: asked.OID, Size: asked.Size}
		switch upload := batch.Operation == "upload"; {
		case !object.valid():
			object.Error = &lfsError{Code: http.StatusUnprocessableEntity, Message: "escrow: not a SHA-256 with a size"}
		case upload && object.Size > int64(limits.PushSize):
			object.Error = &lfsError{Code: http.StatusUnprocessableEntity, Message: smarthttp.ErrorLine(pushTooLarge(limits))}
		case upload && h.findLFS(object) != "":
		default:
			object.Authenticated = true
			object.Actions = map[string]lfsAction{batch.Operation: {Href: fmt.Sprintf("%s%s/%d", base, object.OID, object.Size), Header: header}}
		}
		answers = append(answers, object)
	}
	_ = json.NewEncoder(x).Encode(map[string]any{"transfer": "basic", "objects": answers})
	return nil
}

// findLFS returns the path of an object that the session may read, or "".
func (h *handler) findLFS(object lfsObject) string {
	places := []string{filepath.Join(h.uploads(), object.OID)}
	for _, format := range formats {
		places = append(places, git.LFSPath(h.remote.mirror(format).Dir, object.OID))
	}
	for _, path := range places {
		if info, err := os.Stat(path); err == nil && info.Size() == object.Size {
			return path
		}
	}
	return ""
}

func (h *handler) lfsUpload(x *smarthttp.Exchange, object lfsObject) error {
	limits := h.b.Settings().Limits
	removeOldFiles(h.uploads(), leftoverAge) // a push that took them has its own links
	if waiting := folderSize(h.uploads()); object.Size > int64(limits.PushSize)-waiting {
		return &config.LimitError{What: "the Git LFS uploads that wait for a push are too large", Setting: "push_size", Limit: limits.PushSize}
	}
	return writeFile(filepath.Join(h.uploads(), object.OID), func(w io.Writer) error {
		mismatch := errors.New("the upload is not the object that it claims to be; run \"git lfs fsck\"")
		sum := sha256.New()
		size, err := io.Copy(io.MultiWriter(w, sum), x.Content(object.Size, mismatch))
		if err == nil && (size != object.Size || hex.EncodeToString(sum.Sum(nil)) != object.OID) {
			return mismatch
		}
		return smarthttp.Truncated(err)
	})
}

func (h *handler) lfsDownload(x *smarthttp.Exchange, object lfsObject) (err error) {
	path := h.findLFS(object)
	if path == "" {
		if path, err = h.remote.downloadLFS(x.Context(), object); err != nil {
			return err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	x.Response.Header().Set("Content-Type", "application/octet-stream")
	x.Response.Header().Set("Content-Length", strconv.FormatInt(object.Size, 10))
	_, _ = io.Copy(x, file) // the client checks the hash
	return nil
}

// folderSize adds up the files below dir, which need not exist.
func folderSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
