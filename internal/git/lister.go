package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/process/waiting"
)

// ErrNoLister means that a remote is not reached over HTTP in protocol version 2.
var ErrNoLister = errors.New("the remote cannot be asked over a kept connection")

// A Lister asks an HTTP remote for its refs again and again, through one git
// helper that keeps its connection and its sign-in. A listing then costs one
// request and no process. It is for one goroutine at a time, and must be closed.
// After an error it is of no further use.
type Lister struct {
	in      io.Writer
	out     *bufio.Reader
	stop    func()
	ended   chan struct{}
	request string
	awaited string
}

// Lister starts the helper. Ctx bounds the start alone.
func (u *Upstream) Lister(ctx context.Context) (*Lister, error) {
	url, err := u.git(nowhere, nil, "ls-remote", "--get-url", "--", u.URL).line(ctx)
	if err != nil {
		return nil, err
	}
	scheme := parseAddress(url).scheme
	if _, login := SplitLogin(url); scheme != "http" && scheme != "https" || login != (Login{}) {
		return nil, ErrNoLister
	}
	// Not under ctx, which the helper outlasts.
	life, cancel := context.WithCancel(context.Background())
	cmd, explain := u.git(nowhere, nil, "remote-"+scheme, url, url).command(life)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		cancel()
		return nil, explain(err)
	}
	l := &Lister{in: in, out: bufio.NewReaderSize(out, 64<<10), ended: make(chan struct{}), awaited: u.URL + " to list its refs"}
	l.stop = func() {
		_, _ = in.Close(), out.Close()
		cancel()
	}
	go func() {
		defer close(l.ended)
		<-life.Done()
		_ = cmd.Wait()
	}()
	defer context.AfterFunc(ctx, l.stop)()
	defer waiting.For(ctx, l.awaited)()
	if err := l.connect(); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close ends the helper.
func (l *Lister) Close() {
	l.stop()
	<-l.ended
}

func (l *Lister) connect() error {
	if _, err := io.WriteString(l.in, "stateless-connect git-upload-pack\n"); err != nil {
		return err
	}
	if answer, err := l.out.ReadString('\n'); err != nil {
		return err
	} else if answer != "\n" {
		return ErrNoLister
	}
	frame := func(line string) string { return fmt.Sprintf("%04x%s\n", len(line)+5, line) }
	l.request = frame("command=ls-refs")
	err := l.readUntil(flushMark, func(capability string) error {
		if strings.HasPrefix(capability, "object-format=") {
			l.request += frame(capability)
		}
		return nil
	})
	l.request += "0001" + frame("peel") + frame("symrefs") + "0000"
	return err
}

// List is Upstream.List.
func (l *Lister) List(ctx context.Context) (*Listing, error) {
	defer context.AfterFunc(ctx, l.stop)()
	defer waiting.For(ctx, l.awaited)()
	if _, err := io.WriteString(l.in, l.request); err != nil {
		return nil, err
	}
	listing := newListing()
	if err := l.readUntil(flushMark, listing.addLine); err != nil {
		return nil, err
	}
	// The helper adds a mark of its own once the whole reply has come.
	return listing, l.readUntil(endMark, func(line string) error { return fmt.Errorf("the remote goes on after its refs: %q", line) })
}

// addLine takes one line of a reply to ls-refs.
func (l *Listing) addLine(line string) error {
	fields := strings.Split(line, " ")
	if len(fields) < 2 || !IsID(fields[0]) {
		return fmt.Errorf("the remote lists %q as a ref", line)
	}
	name := fields[1]
	if name != "HEAD" && !ValidRef(name) {
		return nil
	}
	l.IDs[name] = fields[0]
	for _, attribute := range fields[2:] {
		switch key, value, _ := strings.Cut(attribute, ":"); key {
		case "peeled":
			l.Peeled[name] = value
		case "symref-target":
			l.Symbolic[name] = value
		}
	}
	return nil
}

// Packets that carry no data.
const (
	flushMark = 0
	endMark   = 2
)

func (l *Lister) readUntil(mark uint64, each func(line string) error) error {
	for {
		head := make([]byte, 4)
		if _, err := io.ReadFull(l.out, head); err != nil {
			return err
		}
		size, err := strconv.ParseUint(string(head), 16, 16)
		if err != nil || size == mark {
			return err
		} else if size < 4 {
			return errors.New("the remote's reply is cut short")
		}
		line := make([]byte, size-4)
		if _, err := io.ReadFull(l.out, line); err != nil {
			return err
		}
		if err := each(strings.TrimSuffix(string(line), "\n")); err != nil {
			return err
		}
	}
}
