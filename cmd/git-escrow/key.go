package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
)

func keyCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "key",
		Usage:       "print the public key as PEM",
		Description: "Whoever verifies your attestations needs it. The key is made at first use.",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Usage: "add the retired keys, for verifying older attestations", DisableDefaultText: true},
			switchFlag("trust", "print a trust file for verify: the keys, the approvers and the quorums of the settings"),
			switchFlag("local", "print the key that signs checkpoints and webhooks, also where a KMS signs attestations"),
			&cli.BoolFlag{Name: "id", Usage: "print ids, as passes and the log name keys", DisableDefaultText: true},
		},
		Action: runKey,
		Subcommands: []*cli.Command{{
			Name:   "rotate",
			Usage:  "sign with a new key from now on, and keep trusting what the old one attested",
			Flags:  []cli.Flag{&cli.StringFlag{Name: "kms", Usage: "sign attestations with the key at `NAME://KEY`, through the program sigstore-kms-NAME"}},
			Action: runKeyRotate,
		}},
	}}
}

func printTrust(c *cli.Context, b *boundary.Boundary) error {
	file, notes, err := b.Approvers().TrustFile(c.Context)
	if err != nil {
		return err
	}
	for _, note := range notes {
		say("%s", note)
	}
	_, err = os.Stdout.Write(file)
	return err
}

func runKey(c *cli.Context) error {
	if c.Bool("trust") {
		if c.Bool("id") || c.Bool("local") {
			return usagef(c, "--trust goes with neither --id nor --local")
		}
		return opening(openAsItIs, 0, printTrust)(c)
	}
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	home, err := homeToWrite()
	if err != nil {
		return err
	}
	keys, err := approvers.OpenKeys(home)
	if err != nil {
		return err
	}
	if !c.Bool("all") {
		keys.Retired = nil
	}
	if c.Bool("local") {
		keys.KMS = nil
	}
	for _, key := range keys.Trusted() {
		printed := key.Encode()
		if c.Bool("id") {
			printed = []byte(key.ID() + "\n")
		}
		if _, err := os.Stdout.Write(printed); err != nil {
			return err
		}
	}
	return nil
}

func runKeyRotate(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	home, err := homeToWrite()
	if err != nil {
		return err
	}
	var kms *approvers.KMSKey
	if c.IsSet("kms") {
		if kms, err = approvers.FindKMSKey(c.Context, c.String("kms")); err != nil {
			return err
		}
	}
	key, err := boundary.RotateKey(c.Context, home, kms, approvers.LocalPerson())
	if err != nil {
		return err
	}
	say("key %.8s signs from now on; restart serve and any task that is running, and give \"git escrow key --all\" or \"--trust\" to whoever verifies", key.ID())
	_, err = os.Stdout.Write(key.Encode())
	return err
}
