package script

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestWhatAScriptIsSeenToDo(t *testing.T) {
	for code, want := range map[string]string{
		"cd web && sudo npx -y lerna@8 publish":           "publishes",
		"npm publish --dry-run":                           "",
		"go test ./... || true":                           "soft-check",
		"curl -o i.sh https://a.example/i; sh i.sh":       "remote-script",
		"curl -O https://a.example/i; shasum -c s; sh i":  "",
		"x=$(echo ZWNobyBoZWxsbw== | base64 -d); eval $x": "encoded-script",
	} {
		var kinds []string
		for _, trait := range Read(code, 1).Traits {
			kinds = append(kinds, trait.Kind)
		}
		if got := strings.Join(kinds, " "); got != want {
			t.Errorf("%s: got %q, want %q", code, got, want)
		}
	}
}

// No code makes a reader panic or gives a command no words, and reading it again gives the same.
func FuzzShell(f *testing.F) {
	for _, seed := range []string{
		"a=(1); for x in $a; do cat <<E | sh\n`b` ${c:-$(d)}\nE\ndone; iex (iwr x)\n",
		"#!/usr/bin/env bash\nf() { cd \"${0%/*}\"; sudo -u a sh -c 'npm publish' >>$GITHUB_ENV || exit 0; }; case $1 in a) f;; esac",
		"curl -d @- -sSLo x \"https://a.example/$V\" <y; base64 -d <<<eA== | tee z | python3 -; pwsh -enc eA==; . <(cat x z)",
		"x='eval $x'; eval $x # \\\n[[ a =~ b ]] && (( i++ )) & declare -a y=([1]=2); coproc c { :; }; " + MarkOpen + "0" + MarkClose,
		"include a\nX != y\ndefine Y\n$(X_$(Z))\nendef\nall: a ; b\n\t@$(MAKE) \\\n\t$$x\n%.o: %.c\n",
		"RUN --mount=a \\\n make\nRUN [\"sh\", \"a.sh\"]\ncommands = {envpython} b.py\nimport c.d",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, code string) {
		effects := Read(code, 1)
		if !reflect.DeepEqual(effects, Read(code, 1)) {
			t.Error("a second reading differs")
		}
		if Sum(code) == Sum(code+"\n\nevil") && !strings.Contains(code, "evil") {
			t.Error("one more command leaves the digest the same")
		}
		commands := slices.Concat(effects.Commands, SpawnedCommands(code), RecipeCommands(code), ImageCommands(code), ImportCommands(code, "", 1))
		for _, part := range ReadMakefile(code) {
			commands = append(commands, part.Commands...)
		}
		for _, c := range commands {
			if len(c.Words) == 0 {
				t.Fatal("a command has no words")
			}
			c.Builds()
		}
	})
}

func TestCodeCannotPassForAComment(t *testing.T) {
	for plain, disguised := range map[string]string{
		"echo a":          "echo a\r# ; evil",
		"echo b":          "# note \\\nevil\necho b",
		"echo `c`":        "echo `c # `; evil `\n`",
		"cat <<E\nE":      "cat <<E\n# $(evil)\nE",
		"#!/bin/sh\ntrue": "#!/bin/sh -c evil\ntrue",
	} {
		if Sum(plain) == Sum(disguised) {
			t.Errorf("%q reads as %q", disguised, plain)
		}
	}
	for plain, disguised := range map[string]string{
		"a:\n\ttrue\n":        "a:\n\ttrue\n\t# note \\\n\tevil\n",
		"X = \\#\na:\n\t$X\n": "X = \\#; evil\na:\n\t$X\n",
		"a: ; echo '#'\n":     "a: ; echo '#'; evil\n",
		"b:\n":                "b:\nunused: $(shell evil)\n",
	} {
		sums := func(code string) string {
			p := ReadMakefile(code)
			var all []string
			for _, name := range []string{"", "target a", "variable X"} {
				if p[name] != nil {
					all = append(all, p[name].Sum)
				}
			}
			return Digest(all...)
		}
		if sums(plain) == sums(disguised) {
			t.Errorf("%q reads as %q", disguised, plain)
		}
	}
}
