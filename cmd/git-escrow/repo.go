package main

import (
	"cmp"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/service/server"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/shadowremote"
)

func repoCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "repo",
		Usage: "choose the real remotes that \"serve\" stands in for",
		Subcommands: []*cli.Command{{
			Name:      "add",
			Usage:     "register a real remote, and make its mirror",
			ArgsUsage: "NAME URL",
			Description: "Escrow reaches the remote with your git credential helpers and SSH set-up, or with a file named here.\n" +
				"Adding a repository again replaces those files, and keeps its tokens.",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "credential-file", TakesFile: true, Usage: "sign in over HTTP with the token, or USER:TOKEN, in `FILE`"},
				&cli.StringFlag{Name: "ssh-key", TakesFile: true, Usage: "sign in over SSH with the private key in `FILE`"},
				&cli.BoolFlag{Name: "no-fetch", DisableDefaultText: true, Usage: "do not try the remote now; the first fetch makes the mirror"},
			},
			Action: addRepo,
		}, {
			Name: "list", Usage: "list the repositories", Flags: []cli.Flag{jsonFlag}, Action: withOpen(listRepos),
		}, {
			Name: "remove", Usage: "stop serving a repository; its held pushes stay", ArgsUsage: "NAME", Action: opening(open, 1, removeRepo),
		}},
	}}
}

func addRepo(c *cli.Context) error {
	if err := wantArgs(c, 2, 2); err != nil {
		return err
	}
	repo, err := server.NewRepo(c.Args().Get(0), c.Args().Get(1), c.String("credential-file"), c.String("ssh-key"))
	if err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	if !c.Bool("no-fetch") {
		session := repo.Session()
		session.Progress = os.Stderr
		if _, err := shadowremote.DoorOf(b).Refresh(c.Context, session); err != nil {
			return fmt.Errorf("%s was not added: %w", repo.Name, err)
		}
	}
	if err := server.AddRepo(c.Context, b.Store(), repo, approvers.LocalPerson()); err != nil {
		return err
	}
	say("added %s; let an agent use it with: git escrow token add AGENT --repo %s", repo.Name, repo.Name)
	return nil
}

func listRepos(c *cli.Context, b *boundary.Boundary) error {
	repos, err := server.Repos(c.Context, b.Store())
	switch {
	case err != nil:
		return err
	case c.Bool(jsonFlag.Name):
		return printJSON(repos)
	case len(repos) == 0:
		say("there are no repositories; add one with: git escrow repo add NAME URL")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tREAL REMOTE\tCREDENTIALS")
	for _, repo := range repos {
		fmt.Fprintf(table, "%s\t%s\t%s\n", repo.Name, text.Line(repo.URL), text.Line(cmp.Or(repo.CredentialFile, repo.SSHKey, "git's own set-up")))
	}
	return table.Flush()
}

func removeRepo(c *cli.Context, b *boundary.Boundary) error {
	if err := server.RemoveRepo(c.Context, b.Store(), c.Args().First(), approvers.LocalPerson()); err != nil {
		return err
	}
	say("removed %s; no token opens it any more", server.RepoKey(c.Args().First()))
	return nil
}
