package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/process/waiting"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/service/pulls"
	"example.com/git-escrow/internal/service/server"
	"example.com/git-escrow/shadowremote"
)

func serveCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "serve",
		Usage: "keep the shadow remotes and the outbox running, for agents in containers or on other machines",
		Description: "An agent uses http://AGENT:TOKEN@ADDRESS/NAME.git as its remote, or the service as its proxy; see \"repo add\", \"token add\" and \"join\".\n" +
			"SIGHUP reads the settings and the policy again. SIGINT and SIGTERM let work in flight finish.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Value: "127.0.0.1:8418", Usage: "listen on `HOST:PORT`"},
			&cli.StringFlag{Name: "tls-cert", TakesFile: true, Usage: "serve HTTPS with the certificate chain in `FILE`"},
			&cli.StringFlag{Name: "tls-key", TakesFile: true, Usage: "the certificate's key is in `FILE`"},
			&cli.BoolFlag{Name: "insecure-http", DisableDefaultText: true, Usage: "allow plain HTTP beyond loopback, on a private network or behind a TLS proxy"},
			&cli.BoolFlag{Name: "json", DisableDefaultText: true, Usage: "write the log as JSON"},
		},
		Action: serve,
	}}
}

func serve(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	endpoint := server.Endpoint{Address: c.String("listen"), TLSCert: c.String("tls-cert"), TLSKey: c.String("tls-key"), Insecure: c.Bool("insecure-http")}
	if (endpoint.TLSCert == "") != (endpoint.TLSKey == "") {
		return usagef(c, "--tls-cert and --tls-key go together")
	}
	if _, err := git.CheckVersion(c.Context); err != nil {
		return err
	}
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	// A broken policy should stop the start, and not the first push.
	if err := b.Policy().Compile(c.Context); err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if c.Bool("json") {
		log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	}
	slog.SetDefault(log) // the boundary warns there
	s := server.New(b, shadowremote.DoorOf(b), log)
	mountReview(s, b)
	checks := pulls.NewService(b, s.Rules(), log)
	s.Handle("POST "+forge.WebhookRoute, checks)
	s.Go("pull requests", checks.Run)
	s.Every("recover", 30*time.Second, recoverReleases(b, log))
	s.Every("pins", 6*time.Hour, b.WatchPins)
	s.Every("bundle", min(10*time.Second, max(time.Second, b.Settings().Bundle.Refresh.Duration)), s.Rules().FollowBundle)
	s.Every("old inputs", 24*time.Hour, func(ctx context.Context) error {
		_, err := b.DropInputs(ctx, false)
		return err
	})
	s.Go("reload", reloadOnHangUp(s.Rules()))
	s.Go("hooks", func(ctx context.Context) error { return hooks.Serve(ctx, b, s.Rules(), log) })

	ctx := waiting.Telling(c.Context, func(line string) { log.Info(line) })
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	listener, err := endpoint.Listen()
	if err != nil {
		return err
	}
	scheme := "http://"
	if endpoint.TLSCert != "" {
		scheme = "https://"
	}
	log.Info("serving", "url", scheme+listener.Addr().String())
	return s.Serve(ctx, listener)
}

func reloadOnHangUp(rules *boundary.Reloader) func(context.Context) error {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	return func(ctx context.Context) error {
		defer signal.Stop(hangUps)
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-hangUps:
				rules.Reload(ctx)
			}
		}
	}
}

func recoverReleases(b *boundary.Boundary, log *slog.Logger) func(context.Context) error {
	return func(ctx context.Context) error {
		recovered, err := b.Recover(ctx)
		for _, r := range recovered {
			log.Info("recovered", "action", r.Short(), "state", r.State)
		}
		return err
	}
}
