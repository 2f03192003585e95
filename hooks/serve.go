package hooks

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/process/waiting"
	"example.com/git-escrow/internal/service/handover"
	"example.com/git-escrow/internal/text"
)

// Serve takes over the work of the hooks of b's home, hooks the repositories that
// appear in installed folders, and judges what reaches them without a push. When ctx
// ends it finishes the pushes in hand, and hooks decide alone again.
func Serve(ctx context.Context, b *boundary.Boundary, rules *boundary.Reloader, log *slog.Logger) error {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() {
		repeat(ctx, log, "cannot hook every new repository", (&watcher{b: b, log: log, locations: map[string]location{}}).look)
	})
	work.Go(func() {
		repeat(ctx, log, "cannot judge all that came in without a push", (&refWatcher{b: b, log: log}).look)
	})
	listener, err := listen(b.Home())
	if err != nil {
		log.Warn("hooks will not hand their work to this serve", "reason", err)
		return nil
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	s := &server{b: b, rules: rules, log: log, key: config.Fingerprint(b.Home().KeyFile())}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		work.Go(func() { s.handle(conn) })
	}
}

// Served reports whether a serve runs on a home.
func Served(home config.Home) bool {
	conn, err := net.Dial("unix", handover.Socket(home.State))
	return err == nil && conn.Close() == nil
}

func listen(home config.Home) (net.Listener, error) {
	path := handover.Socket(home.State)
	if conn, err := net.Dial("unix", path); err == nil {
		return nil, errors.Join(errors.New("another serve has their work already"), conn.Close())
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // left by a serve that was killed
	} else if errors.Is(err, syscall.EINVAL) {
		return nil, errors.New("the state folder's path is too long for a socket")
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	// The state folder may be one that others can enter.
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

type server struct {
	log   *slog.Logger
	b     *boundary.Boundary
	key   string // the key file as it was when the boundary read it
	rules *boundary.Reloader
}

// handle answers one hook. Where serve does not have the hook's own
// settings, user and key, it hangs up, and the hook decides alone.
func (s *server) handle(conn net.Conn) {
	defer conn.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	_ = conn.SetReadDeadline(time.Now().Add(10 * time.Second))
	call, err := handover.Receive(conn)
	home := s.b.Home()
	if err != nil || call.Settings != home.Config || call.UID != os.Getuid() || config.Fingerprint(home.KeyFile()) != s.key {
		return
	}
	s.rules.Reload(ctx) // as a hook by itself reads them at each push
	_ = conn.SetReadDeadline(time.Time{})
	if call.Hook == preReceive {
		go func() { // the hook sends no more, so this ends when its push is given up
			_, _ = io.Copy(io.Discard, conn)
			cancel()
		}()
	}
	ctx = waiting.Telling(ctx, func(line string) { _ = handover.Tell(conn, "escrow: "+text.Line(line)+"\n") })
	reply := answer(ctx, s.b, call, s.rules.FromFile())
	_ = handover.Answer(conn, reply)
	if call.Hook == preReceive || reply.Text != "" {
		first, _, _ := strings.Cut(reply.Text, "\n")
		s.log.Info("hook", "name", call.Hook, "repository", call.Dir, "refused", reply.Refuse, "said", first)
	}
}
