package git

import "io"

// Peek returns up to the first n bytes of a blob in t's repository.
func (t Tree) Peek(id string, n int64) (start []byte, err error) {
	err = t.objects.Stream(id, func(_ Object, content io.Reader) error {
		start, err = io.ReadAll(io.LimitReader(content, n))
		return err
	})
	return start, err
}

// ReadBlob returns a blob in t's repository, or ErrTooLarge past limit bytes.
func (t Tree) ReadBlob(id string, limit int64) ([]byte, error) { return t.read(id, limit) }
