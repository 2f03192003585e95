package outbox

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"example.com/git-escrow/internal/config"
)

var errUnreadable = errors.New("the body cannot be unpacked")

// content returns the body as the server will read it. A body that unpacks to
// more than the limit is refused.
func (r *request) content(limit config.Size) ([]byte, error) {
	content := r.body
	codings := strings.FieldsFunc(strings.ToLower(strings.Join(r.header.Values("Content-Encoding"), ",")),
		func(c rune) bool { return c == ',' || c == ' ' })
	if len(codings) > 3 {
		return r.body, errUnreadable
	}
	for _, coding := range slices.Backward(codings) {
		var err error
		if content, err = unpack(coding, content, limit); err != nil {
			return r.body, err
		}
	}
	return content, nil
}

func unpack(coding string, packed []byte, limit config.Size) ([]byte, error) {
	var reader io.Reader
	source, err := bytes.NewReader(packed), errUnreadable
	switch {
	case coding == "identity" || len(packed) == 0:
		return packed, nil
	case coding == "gzip" || coding == "x-gzip":
		reader, err = gzip.NewReader(source)
	case coding == "deflate":
		reader, err = zlib.NewReader(source)
	case coding == "zstd":
		reader, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(max(uint64(limit), 8<<20)))
	}
	if err != nil {
		return nil, errUnreadable
	}
	content, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if len(content) > int(limit) {
		return content, tooLarge("the body is too large once unpacked", limit)
	} else if err != nil || source.Len() > 0 {
		return content, errUnreadable
	}
	return content, nil
}

// readings returns the forms of a body in which to look for secrets: as it is,
// and unpacked if it is a gzip file.
func readings(content []byte, limit config.Size) [][]byte {
	if !bytes.HasPrefix(content, []byte{0x1f, 0x8b}) {
		return [][]byte{content}
	}
	inner, _ := unpack("gzip", content, limit)
	return [][]byte{content, inner}
}

func (r *request) mediaType() string {
	kind, _, _ := mime.ParseMediaType(r.header.Get("Content-Type"))
	return kind
}

// shape says what a body is, for facts.Request.Shape.
func (r *request) shape(content []byte) string {
	if len(content) == 0 {
		return "empty"
	}
	if isGitFetch(content) {
		return "git-fetch"
	}
	if strings.HasSuffix(r.url.Path, "/objects/batch") {
		if fields, ok := jsonObject(content); ok && string(fields["operation"]) == `"download"` {
			return "lfs-download"
		}
	}
	if json.Valid(content) {
		return "json"
	}
	if r.mediaType() == "application/x-www-form-urlencoded" {
		return "form"
	}
	return "other"
}

// isGitFetch reports whether content is packet lines that begin as a fetch does.
func isGitFetch(content []byte) bool {
	first := true
	for len(content) > 0 {
		size, err := strconv.ParseUint(string(content[:min(4, len(content))]), 16, 16)
		if err != nil || len(content) < max(4, int(size)) {
			return false
		}
		line := string(content[4:max(4, size)])
		if first && line != "" {
			verb, _, _ := strings.Cut(strings.TrimSpace(line), " ")
			if first = false; !slices.Contains([]string{"want", "command=fetch", "command=ls-refs", "command=bundle-uri", "command=object-info"}, verb) {
				return false
			}
		}
		content = content[max(4, size):]
	}
	return true
}

// jsonObject reads an object that every server reads alike: no two of its names
// are the same, in any letter case.
func jsonObject(content []byte) (map[string]json.RawMessage, bool) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') || !json.Valid(content) {
		return nil, false
	}
	fields, seen := map[string]json.RawMessage{}, map[string]bool{}
	for decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		folded := strings.ToLower(strings.ToUpper(name))
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil || seen[folded] {
			return nil, false
		}
		fields[name], seen[folded] = value, true
	}
	return fields, true
}

// fields returns a body's top-level fields as JSON values, whether it is JSON or a form.
func (r *request) fields(content []byte) (map[string]json.RawMessage, bool) {
	if r.mediaType() != "application/x-www-form-urlencoded" {
		return jsonObject(content)
	}
	form, err := url.ParseQuery(string(content))
	// curl labels JSON as a form unless it is told otherwise. Servers differ in
	// which they believe, so only a body that is no useful form counts as JSON.
	if json.Valid(content) && !bytes.Contains(content, []byte("&")) {
		return jsonObject(content)
	} else if err != nil || json.Valid(content) {
		return nil, false
	}
	fields := map[string]json.RawMessage{}
	for name, values := range form {
		if len(values) != 1 {
			return nil, false
		}
		fields[name], _ = json.Marshal(values[0])
	}
	return fields, true
}

func stringField(fields map[string]json.RawMessage, name string) (value string) {
	_ = json.Unmarshal(fields[name], &value)
	return value
}
