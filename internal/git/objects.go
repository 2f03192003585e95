package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// ErrTooLarge means that an object is larger than the caller would read.
var ErrTooLarge = errors.New("too large")

// flushCommand has git answer all that it was asked, in few writes.
const flushCommand = "flush\n"

// An Object is what git knows of an object without reading it.
type Object struct {
	ID   string
	Type string // commit, tree, blob or tag
	Size int64
}

// Objects reads objects through one git process, started for the first that is not
// a small loose one. It is for one goroutine at a time, and must be closed.
type Objects struct {
	loose func(name string) (Object, []byte, bool) // false if git must answer
	start func() error
	stop  func() error
	in    io.Writer
	out   *bufio.Reader

	trees    map[string][]Entry
	compared treeCache
}

// Objects returns a reader of the repository's objects.
func (r *Repo) Objects(ctx context.Context) *Objects {
	o := &Objects{trees: map[string][]Entry{}}
	loose := r.looseObjects()
	o.loose = func(name string) (Object, []byte, bool) {
		if o.stop != nil || ctx.Err() != nil {
			return Object{}, nil, false
		}
		return loose.find(name)
	}
	o.start = func() error {
		// Past the threshold git streams a packed blob, and does not hold it whole.
		cmd, explain := r.git("-c", "core.bigFileThreshold=8m", "cat-file", "--batch-command", "--buffer").command(ctx)
		in, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		out, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return explain(err)
		}
		o.in, o.out = in, bufio.NewReaderSize(out, 64<<10)
		o.stop = func() error {
			_, _ = in.Close(), out.Close()
			return explain(cmd.Wait())
		}
		return nil
	}
	return o
}

// Close ends the git process.
func (o *Objects) Close() { _ = o.end() }

func (o *Objects) end() error {
	stop := o.stop
	if o.stop = nil; stop == nil {
		return nil
	}
	return stop()
}

// Stat describes an object. The name is an id, or an id with a suffix such as
// "^{tree}". If there is no such object, the error is fs.ErrNotExist.
func (o *Objects) Stat(name string) (Object, error) {
	if object, _, ok := o.loose(name); ok {
		return object, nil
	}
	return o.ask("info", name)
}

// Stream hands an object's content to read, which need not read all of it.
func (o *Objects) Stream(name string, read func(Object, io.Reader) error) error {
	if object, content, ok := o.loose(name); ok {
		return read(object, bytes.NewReader(content))
	}
	object, err := o.ask("contents", name)
	if err != nil {
		return err
	}
	content := &io.LimitedReader{R: o.out, N: object.Size}
	if err := read(object, content); err != nil {
		o.Close() // cheaper than reading the rest; the next use starts git again
		return err
	}
	if _, err := io.CopyN(io.Discard, o.out, content.N+1); err != nil {
		return fmt.Errorf("cannot read object %s: %w", name, errors.Join(err, o.end()))
	}
	return nil
}

// Read returns an object and its content, or ErrTooLarge past limit bytes.
func (o *Objects) Read(name string, limit int64) (object Object, content []byte, err error) {
	err = o.Stream(name, func(found Object, r io.Reader) error {
		if object = found; found.Size > limit {
			return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, found.Size, limit)
		}
		content = make([]byte, found.Size)
		_, err := io.ReadFull(r, content)
		return err
	})
	return object, content, err
}

func (o *Objects) ask(command, name string) (Object, error) {
	if name == "" || strings.ContainsAny(name, "\n\r\x00") {
		return Object{}, fmt.Errorf("not an object name: %q", name)
	}
	if err := o.ensureStarted(); err != nil {
		return Object{}, err
	}
	var header string
	_, err := io.WriteString(o.in, command+" "+name+"\n"+flushCommand)
	if err == nil {
		header, err = o.out.ReadString('\n')
	}
	if err != nil {
		return Object{}, fmt.Errorf("cannot read object %s: %w", name, errors.Join(err, o.end()))
	}
	if strings.HasSuffix(header, " missing\n") {
		return Object{}, fmt.Errorf("object %s: %w", name, fs.ErrNotExist)
	}
	var object Object
	if _, err := fmt.Sscanf(header, "%s %s %d\n", &object.ID, &object.Type, &object.Size); err != nil {
		return Object{}, fmt.Errorf("cannot read object %s: git answered %q", name, header)
	}
	return object, nil
}
