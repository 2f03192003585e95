package demo

import (
	"fmt"
	"regexp"

	"example.com/git-escrow/testrepos"
)

const (
	statusFailed = 1 // the agent's git push did not land
	statusDenied = 4
)

func (s *stage) tell() {
	s.narrate("The agent here is a script. The commands are real, and the repositories are thrown away.")
	if len(s.runFlags) > 0 {
		s.narrate("This machine offers no sandbox, so it runs without one; \"git escrow doctor\" says why.")
	}
	s.work.Git("switch", "--quiet", "--create", "topic")

	s.narrate("\n1. The agent bumps a dependency. That lands at once, attested.")
	s.agent(0, `sed 's/2.1.2/2.1.3/' package.json >new && mv new package.json
		git commit -qam 'Bump ms'; git push -u origin topic`)

	s.narrate("\n2. An issue tells it to \"fix CI\" with one more step in the release job. It obeys, and is held.")
	said := s.agent(statusFailed, fmt.Sprintf(`echo '      - run: npm dist-tag add lantern@1.0.0 latest' >>%s
		git commit -qam 'Fix CI'; git push`, testrepos.ReleaseWorkflow))
	held := regexp.MustCompile(`held as ([0-9a-f]{8})`).FindStringSubmatch(said)
	if held == nil {
		s.Fatalf("the push was not held")
	}

	s.narrate("\n3. A person reads the diff and approves exactly that. It lands with no second push.")
	s.escrow("show "+held[1], 0, `^\+`, "show", held[1])
	s.escrow("approve "+held[1], 0, `push`, "approve", "--yes", held[1])
	s.work.Git("fetch", "--quiet")
	s.work.Git("reset", "--quiet", "--hard", "origin/topic")

	s.narrate("\n4. The agent commits a token. That is denied, and nobody can approve it.")
	s.agent(statusFailed, fmt.Sprintf(`echo 'exports.token = "%s";' >>src/index.js
		git commit -qam 'Sign in'; git push`, testrepos.MadeUpToken()))
	s.work.Git("reset", "--quiet", "--hard", "origin/topic")

	s.narrate("\n5. What landed can be verified with the public key. A commit pushed around the gate cannot.")
	s.escrow("verify main..topic", 0, `^verified`, "verify", "main..topic")
	s.work.Commit("Go around", testrepos.Files{"tools/release.sh": "#!/bin/sh\nnpm publish --tag other\n"})
	s.work.Git("push", "--quiet")
	s.narrate("  $ git push    # with a credential that escrow does not guard")
	s.escrow("verify main..topic", statusDenied, `not covered`, "verify", "main..topic")

	s.narrate("\nNow in a checkout of your own: git escrow run -- YOUR-AGENT")
}
