// Package inspect reads a request's path, query and body as the most forgiving
// server would, so that the policy sees whatever a server may see.
package inspect

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/outbox/proxy"
)

// A Request is an HTTP request that has arrived whole.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   []byte
}

// Place returns where the request goes.
func (r *Request) Place() config.Place { return config.PlaceOf(r.URL) }

// Overrides reports whether the request asks to be taken for another: with
// another method or path, or as another user.
func (r *Request) Overrides() bool {
	for name := range r.Header {
		// A server that hands headers on as variables spells "-", "_" and "." alike.
		name = strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "_", "-"), ".", "-")
		if match.Is(name, "x-http-method-override x-http-method x-method-override x-original-url x-rewrite-url sudo") {
			return true
		}
	}
	return slices.ContainsFunc([]string{"_method", "_httpmethod", "x-http-method-override", "$httpmethod", "sudo"}, Parameters(r.URL.RawQuery).Has)
}

// ErrUnreadable means that a body is not packed as its headers say.
var ErrUnreadable = errors.New("the body cannot be unpacked")

// Content returns the body as the server will read it. A body that unpacks to
// more than the limit is refused.
func (r *Request) Content(limit config.Size) ([]byte, error) {
	content := r.Body
	codings := strings.FieldsFunc(strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ",")),
		func(c rune) bool { return c == ',' || c == ' ' })
	if packed := r.Header.Get("Grpc-Encoding"); len(codings) > 3 || packed != "" && packed != "identity" && len(content) > 0 {
		return r.Body, ErrUnreadable
	}
	for _, coding := range slices.Backward(codings) {
		var err error
		if content, err = unpack(coding, content, limit); err != nil {
			return r.Body, err
		}
	}
	return content, nil
}

func unpack(coding string, packed []byte, limit config.Size) ([]byte, error) {
	var reader io.Reader
	source, err := bytes.NewReader(packed), ErrUnreadable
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
		return nil, ErrUnreadable
	}
	content, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if len(content) > int(limit) {
		return content, proxy.TooLarge("the body is too large once unpacked", limit)
	} else if err != nil || source.Len() > 0 {
		return content, ErrUnreadable
	}
	return content, nil
}

// Readings returns the forms of a body in which to look for secrets: as it is,
// and unpacked if it is a gzip file.
func Readings(content []byte, limit config.Size) [][]byte {
	if !bytes.HasPrefix(content, []byte{0x1f, 0x8b}) {
		return [][]byte{content}
	}
	inner, _ := unpack("gzip", content, limit)
	return [][]byte{content, inner}
}

func (r *Request) MediaType() string {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return kind
}

// Shape says what a body is, for facts.Request.Shape.
func (r *Request) Shape(content []byte) string {
	if len(content) == 0 {
		return "empty"
	}
	if IsGitFetch(content) {
		return "git-fetch"
	}
	if strings.HasSuffix(r.URL.Path, "/objects/batch") {
		if fields, ok := jsonObject(content); ok && string(fields["operation"]) == `"download"` {
			return "lfs-download"
		}
	}
	if json.Valid(content) {
		return "json"
	}
	if r.MediaType() == "application/x-www-form-urlencoded" {
		return "form"
	}
	return "other"
}

// IsGitFetch reports whether content is packet lines that begin as a fetch does.
func IsGitFetch(content []byte) bool {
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

// Fields returns a body's top-level fields as JSON values, whether it is JSON or a form.
func (r *Request) Fields(content []byte) (map[string]json.RawMessage, bool) {
	if r.MediaType() != "application/x-www-form-urlencoded" {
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

func StringField(fields map[string]json.RawMessage, name string) (value string) {
	_ = json.Unmarshal(fields[name], &value)
	return value
}
