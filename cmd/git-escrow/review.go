package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/service/api"
	"example.com/git-escrow/internal/service/review"
	"example.com/git-escrow/internal/service/server"
	"example.com/git-escrow/internal/text"
)

var noBrowserFlag = &cli.BoolFlag{Name: "no-browser", Usage: "only print the link", DisableDefaultText: true}

func reviewCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "review",
		Usage: "open the queue in a browser, to look, approve and discard",
		Description: "It prints a link that signs you in once, and serves the pages until you end it. Enter prints a new link.\n" +
			"With --server it signs you in to the pages of that service, and ends.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Value: "127.0.0.1:0", DefaultText: "a free port", Usage: "listen on `HOST:PORT`, which must be loopback"},
			noBrowserFlag,
			serverFlag,
			signingKeyFlag,
		},
		Action: hereOrThere(runReview, reviewThere),
	}}
}

// mountReview adds the review pages and the API to a service.
func mountReview(s *server.Server, b *boundary.Boundary) {
	pages := review.New(b, review.Options{})
	s.Handle(review.Prefix, pages)
	s.Handle("GET /{$}", http.RedirectHandler(review.Prefix, http.StatusFound))
	s.Handle(api.Prefix, api.Handler(b, api.Options{Patch: writePatch, Link: pages.LinkFor}))
}

func runReview(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	if address, err := net.ResolveTCPAddr("tcp", c.String("listen")); err == nil && !address.IP.IsLoopback() {
		return usagef(c, "review listens on loopback alone; from elsewhere, use a tunnel such as ssh -L, or \"git escrow serve\"")
	}
	signer, err := chosenSigner(c)
	if err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	issuer, err := b.Approvers().FindIssuer(signer)
	if err != nil && signer != nil {
		return err
	} else if err != nil {
		say("you can look and discard, but %v", err)
	}
	listener, err := server.Endpoint{Address: c.String("listen")}.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	pages := review.New(b, review.Options{Local: true, Signer: issuer.Signer, SignedIn: func(name string) {
		_ = os.Remove(linkFile(b.Home()))
		say("a browser has signed in as %s; if that was not you, press Ctrl-C", text.Line(name))
	}})
	defer os.Remove(linkFile(b.Home()))
	return serveReview(c, pages, listener)
}

func serveReview(c *cli.Context, pages *review.Server, listener net.Listener) error {
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	mux := http.NewServeMux()
	mux.Handle(review.Prefix, pages)
	mux.Handle("GET /{$}", http.RedirectHandler(review.Prefix, http.StatusFound))
	web, failed := &http.Server{Handler: mux, ReadHeaderTimeout: 30 * time.Second}, make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	go pages.Warm(ctx)

	enters := enterPresses()
	for {
		path, err := pages.Link(ctx)
		if err != nil {
			return err
		}
		offerLink(c, "http://"+listener.Addr().String()+path)
		if enters != nil {
			say("Enter makes a new link, and Ctrl-C ends the pages")
		}
		select {
		case <-enters:
		case err := <-failed:
			return err
		case <-ctx.Done():
			return web.Shutdown(c.Context) // a release in flight finishes
		}
	}
}

// enterPresses returns nil unless standard input is a terminal.
func enterPresses() <-chan struct{} {
	if !isTerminal(os.Stdin) {
		return nil
	}
	signal.Ignore(syscall.SIGTTIN) // a background job's read then fails, and does not stop the pages
	presses := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			presses <- struct{}{}
		}
	}()
	return presses
}

func reviewThere(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	service, err := connect(c)
	if err != nil {
		return err
	}
	link, err := service.Link(c.Context)
	if err == nil {
		offerLink(c, link)
	}
	return err
}

func offerLink(c *cli.Context, link string) {
	say("this link signs you in, once, within 5 minutes:")
	fmt.Println(text.Line(link))
	if c.Bool(noBrowserFlag.Name) {
		return
	}
	if err := openInBrowser(link); err != nil {
		say("open it yourself: %v", err)
	}
}

func linkFile(home config.Home) string { return filepath.Join(home.State, "review", "sign-in.html") }

// openInBrowser hands the link over in a private file, since anybody on the
// machine can read a program's arguments.
func openInBrowser(link string) error {
	opener := "open"
	if runtime.GOOS != "darwin" {
		if opener = "xdg-open"; os.Getenv("BROWSER")+os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == "" {
			return errors.New("there is no desktop here")
		}
	}
	home, err := config.FindHome()
	if err == nil {
		_, err = home.Dir("review")
	}
	if err == nil {
		page := `<!doctype html><title>git-escrow</title><meta http-equiv="refresh" content="0;url=` + html.EscapeString(link) + `">`
		err = os.WriteFile(linkFile(home), []byte(page), 0o600)
	}
	if err != nil {
		return err
	}
	// $BROWSER may carry flags. Its own session keeps our Ctrl-C from the browser.
	browser := exec.Command("sh", "-c", cmp.Or(os.Getenv("BROWSER"), opener)+` "$1"`, "sh", linkFile(home))
	browser.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := browser.Start(); err != nil {
		return err
	}
	go func() {
		if browser.Wait() != nil {
			say("the browser did not start; open the link yourself, or set BROWSER")
		}
	}()
	return nil
}
