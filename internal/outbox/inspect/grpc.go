package inspect

import (
	"encoding/binary"
	"errors"
	"net/http"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/proxy"
)

// IsGRPC reports whether a request or a reply says that it holds messages of gRPC.
func IsGRPC(header http.Header) bool {
	kind, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+")
}

// UnpackGRPC takes the compression off a call's messages. If it cannot, the body stays unreadable.
func (r *Request) UnpackGRPC(limit config.Size) error {
	const head = 5 // a flag for compression, and the length
	coding := r.Header.Get("Grpc-Encoding")
	if coding == "" {
		return nil
	}
	var plain []byte
	for rest := r.Body; len(rest) > 0; {
		if len(rest) < head || int64(binary.BigEndian.Uint32(rest[1:])) > int64(len(rest)-head) {
			return nil
		}
		end := head + int(binary.BigEndian.Uint32(rest[1:]))
		message, err := rest[head:end], error(nil)
		if rest[0] != 0 {
			message, err = unpack(coding, message, limit)
		}
		if errors.Is(err, ErrUnreadable) {
			return nil
		} else if err != nil || len(plain)+len(message) > int(limit) {
			return proxy.TooLarge("the body is too large once unpacked", limit)
		}
		plain, rest = append(binary.BigEndian.AppendUint32(append(plain, 0), uint32(len(message))), message...), rest[end:]
	}
	r.Body = plain
	r.Header.Del("Grpc-Encoding")
	return nil
}
