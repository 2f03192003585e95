package ledger

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
)

// A stored blob starts with one of these.
const (
	plainBlob = 0
	gzipBlob  = 1
)

// PutBlob keeps content under its SHA-256 digest, which it returns. Judged
// inputs and policies are kept so, for replay.
func (tx *Tx) PutBlob(ctx context.Context, content []byte) (string, error) {
	digest := digestOf(content)
	if known, err := tx.HasBlob(ctx, digest); known || err != nil {
		return digest, err
	}
	const worthPacking = 32 << 10
	stored := bytes.NewBuffer([]byte{plainBlob})
	if len(content) < worthPacking {
		stored.Write(content)
	} else {
		stored = bytes.NewBuffer([]byte{gzipBlob})
		packer, err := gzip.NewWriterLevel(stored, gzip.BestSpeed)
		if err == nil {
			_, err = packer.Write(content)
			err = errors.Join(err, packer.Close())
		}
		if err != nil {
			return "", err
		}
	}
	return digest, tx.exec(ctx, "INSERT INTO blobs VALUES ($1, $2)", digest, stored.Bytes())
}

// HasBlob reports whether content with that digest is kept.
func (r reader) HasBlob(ctx context.Context, digest string) (bool, error) {
	return r.one(ctx, new(int), "SELECT 1 FROM blobs WHERE digest = $1", digest)
}

// Blob returns the content with that digest, checked against it.
func (r reader) Blob(ctx context.Context, digest string) ([]byte, error) {
	var stored []byte
	if _, err := r.one(ctx, &stored, "SELECT content FROM blobs WHERE digest = $1", digest); err != nil {
		return nil, err
	}
	if len(stored) == 0 {
		if outline, err := r.outlineOf(ctx, digest); err != nil {
			return nil, err
		} else if outline != "" {
			return nil, ErrDropped
		}
		return nil, fmt.Errorf("%w: the document %.12s is missing", ErrAltered, digest)
	}
	content := stored[1:]
	if stored[0] == gzipBlob {
		if unpacker, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
			content, _ = io.ReadAll(unpacker) // damage shows in the digest
		}
	}
	if digestOf(content) != digest {
		return nil, fmt.Errorf("%w: the document %.12s was edited", ErrAltered, digest)
	}
	return content, nil
}
