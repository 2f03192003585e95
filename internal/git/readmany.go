package git

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// StreamEach is Stream for many full ids, in order, without a wait for git
// between them. A missing object is an error. Read must not use o.
func (o *Objects) StreamEach(ids []string, read func(Object, io.Reader) error) error {
	ids, err := o.eachLoose(ids, read)
	if err != nil {
		return err
	}
	return o.askEach("contents", ids, func(object Object) error {
		content := &exactReader{o.out, object.Size}
		if err := read(object, content); err != nil {
			return err
		}
		_, err := o.out.Discard(int(content.left) + 1)
		return err
	})
}

// StatEach is StreamEach without the content.
func (o *Objects) StatEach(ids []string, visit func(Object) error) error {
	ids, err := o.eachLoose(ids, func(object Object, _ io.Reader) error { return visit(object) })
	if err != nil {
		return err
	}
	return o.askEach("info", ids, visit)
}

// eachLoose reads objects until one needs git, and returns the ids that are left.
func (o *Objects) eachLoose(ids []string, read func(Object, io.Reader) error) ([]string, error) {
	for i, id := range ids {
		object, content, ok := o.loose(id)
		if !ok || object.ID != id {
			return ids[i:], nil
		}
		if err := read(object, bytes.NewReader(content)); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// Head returns up to n bytes from the start of an object. It does not wait for
// the rest of a huge one.
func (o *Objects) Head(id string, n int64) (head []byte, err error) {
	const cheaperToRestart = 16 << 20
	enough := errors.New("enough")
	err = o.StreamEach([]string{id}, func(object Object, content io.Reader) (err error) {
		if head, err = io.ReadAll(io.LimitReader(content, n)); err == nil && object.Size > cheaperToRestart {
			return enough
		}
		return err
	})
	if errors.Is(err, enough) {
		err = nil
	}
	return head, err
}

func (o *Objects) askEach(command string, ids []string, answer func(Object) error) error {
	// The requests of one batch fit in any pipe, so writing them cannot block.
	for batch := range slices.Chunk(ids, 48) {
		if err := o.askBatch(command, batch, answer); err != nil {
			if cause := o.end(); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return fmt.Errorf("cannot read objects: %w", errors.Join(err, cause))
			}
			return err
		}
	}
	return nil
}

func (o *Objects) ensureStarted() error {
	if o.stop != nil {
		return nil
	}
	return o.start()
}

func (o *Objects) askBatch(command string, ids []string, answer func(Object) error) error {
	var requests []byte
	for _, id := range ids {
		if !IsID(id) {
			return fmt.Errorf("not an object id: %q", id)
		}
		requests = append(requests, command+" "+id+"\n"...)
	}
	if err := o.ensureStarted(); err != nil {
		return err
	}
	if _, err := o.in.Write(append(requests, flushCommand...)); err != nil {
		return io.ErrUnexpectedEOF // git has ended, and says why
	}
	for _, id := range ids {
		object, err := o.header(id)
		if err == nil {
			err = answer(object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *Objects) header(id string) (Object, error) {
	line, err := o.out.ReadString('\n')
	if err != nil {
		return Object{}, err
	}
	fields := strings.Fields(line)
	if len(fields) != 3 || fields[0] != id {
		return Object{}, fmt.Errorf("the repository lacks object %s", id)
	}
	size, err := strconv.ParseInt(fields[2], 10, 64)
	return Object{ID: id, Type: fields[1], Size: size}, err
}

// An exactReader fails if its source ends early.
type exactReader struct {
	source io.Reader
	left   int64
}

func (r *exactReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.source.Read(p[:min(int64(len(p)), r.left)])
	if r.left -= int64(n); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
