package ci

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

const (
	fromFile = "file " // an origin: the content of the file with the name that follows

	shells       = "sh bash zsh dash ksh ash source . eval"
	interpreters = shells + " python node ruby perl php pwsh powershell iex invoke-expression tsx ts-node zx deno bun lua rscript"
	downloaders  = "curl wget iwr irm invoke-webrequest invoke-restmethod"
)

// programName returns a program's name without its folder, version or .exe.
func programName(s string) string {
	name := strings.TrimSuffix(strings.ToLower(path.Base(strings.ReplaceAll(s, `\`, "/"))), ".exe")
	if i := strings.LastIndex(name, "@"); i > 0 {
		name = name[:i]
	}
	if bare := strings.TrimRight(name, "0123456789."); isAny(bare, "python pip") {
		return bare
	}
	return name
}

// unwrap drops the programs that only start another.
func unwrap(words []word) []word {
	for len(words) > 1 {
		name, skip := programName(words[0].text), 0
		switch next := words[1].text; {
		case isAny(name, "sudo env time exec command nohup nice xargs timeout npx bunx uvx xvfb-run cross-env call retry &"):
			skip = 1
		case next == "run" && isAny(name, "uv poetry pipenv pdm pipx rye"), isAny(next, "exec dlx") && isAny(name, "bundle npm pnpm yarn"):
			skip = 2
		default:
			return words
		}
		for words = words[skip:]; len(words) > 1; words = words[1:] {
			if text := words[0].text; isAny(text, "-u --user --with --group --extra --python --package --from") && len(words) > 2 {
				words = words[1:]
			} else if !strings.HasPrefix(text, "-") && !strings.Contains(text, "=") && !isVersion(strings.TrimRight(text, "smh")) {
				break
			}
		}
	}
	return words
}

// call follows one simple command and returns what it prints.
func (sh *shell) call(words, input []word) []word {
	if len(words) > 0 && strings.Contains(words[0].text, " ") && len(words[0].origins) == 0 { // a variable that holds a command
		var split []word
		for field := range strings.FieldsSeq(words[0].text) {
			split = append(split, word{text: field})
		}
		words = append(split, words[1:]...)
	}
	if words = unwrap(words); len(words) == 0 {
		return nil
	}
	c := command{dir: sh.dir, line: sh.line}
	for _, w := range words {
		c.words = append(c.words, w.text)
	}
	sh.commands = append(sh.commands, c)
	name, args := programName(c.words[0]), c.words[1:]
	for _, trait := range commandTraits(name, args) {
		sh.note(trait.Kind, trait.Detail)
	}
	if words[0].text == "*" || strings.Contains(words[0].text, "/") {
		sh.execute(name, slices.Concat(downloadedOrDecoded(words[0]), sh.written[path.Base(words[0].text)]))
	}
	all := slices.Concat(words[1:], input)
	switch {
	case isAny(name, "cd pushd") && len(args) > 0:
		sh.dir = changeDir(sh.dir, args[len(args)-1])
	case name == "popd":
		sh.dir = ""
	case isAny(name, interpreters):
		sh.interpret(name, words[1:], input)
	case isAny(name, downloaders):
		return sh.download(name, words[1:], args, input)
	case decodes(name, args):
		return []word{{"*", []string{decoding(input)}}}
	case isAny(name, "sha256sum sha512sum shasum b2sum get-filehash minisign signify") || hasAny(args, "--verify verify-blob"):
		clear(sh.written)
	case name == "cat":
		for _, file := range words[1:] {
			input = append(input, sh.contents(file)...)
		}
		return input[:min(len(input), maxOrigins)]
	case name == "tee" && len(args) > 0:
		sh.write(words[len(words)-1], input)
	case isAny(name, "echo printf"):
		return []word{{strings.Join(operands(args), " "), originsOf(all)}}
	}
	return []word{{"*", originsOf(all)}}
}

// downloadedOrDecoded leaves out the origins that give a command's name and not its code.
func downloadedOrDecoded(w word) []string {
	if w.text != "*" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.origins), func(origin string) bool {
		return !hasAnyPrefix(origin, fromDownload+" "+fromBlob+" "+fromDecoder)
	})
}

func changeDir(dir, to string) string {
	if to == "-" || strings.HasPrefix(to, "/") || len(dir) > maxWord {
		return ""
	}
	if strings.HasPrefix(to, "*") {
		return to
	}
	return path.Join(dir, to)
}

// operands returns the arguments that are no flags.
func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// interpret follows a program that runs code from an argument, a file or its input.
func (sh *shell) interpret(name string, args, input []word) {
	code, inline := input, true
	for i := 0; i < len(args); i++ {
		flag := strings.ToLower(args[i].text)
		if isAny(name, "eval iex invoke-expression") {
			code = args
		} else if isAny(name, "pwsh powershell") && isAny(flag, "-e -ec -enc -encodedcommand") {
			sh.execute(name, []string{decoding(args[i+1:])})
		} else if takesCode(name, flag) {
			code = args[i+1 : min(i+2, len(args))]
		} else if isAny(flag, "-o -eo -euo -euxo") && isAny(name, shells) {
			i++
			continue
		} else if !strings.HasPrefix(flag, "-") {
			code, inline = []word{{origins: slices.Concat(downloadedOrDecoded(args[i]), sh.written[path.Base(args[i].text)])}}, false
		} else if flag != "-" && flag != "-s" {
			continue
		}
		break
	}
	sh.execute(name, originsOf(code))
	var texts []string
	for _, w := range code {
		texts = append(texts, w.text)
	}
	if inline && isAny(name, shells+" pwsh powershell") {
		sh.run(strings.Join(texts, " "), sh.line)
	} else if inline {
		sh.commands = append(sh.commands, importCommands(strings.Join(texts, " "), sh.dir, sh.line)...)
	}
}

func takesCode(name, flag string) bool {
	if isAny(name, shells) {
		return strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--") && strings.HasSuffix(flag, "c")
	}
	return isAny(flag, "-c -e -p -ne -pe --eval -command")
}

// execute notes where the code that a program runs comes from.
func (sh *shell) execute(program string, origins []string) {
	for _, origin := range origins {
		if host, ok := strings.CutPrefix(origin, fromDownload); ok {
			sh.note("remote-script", host)
		} else if file, ok := strings.CutPrefix(origin, fromFile); ok {
			sh.commands = append(sh.commands, command{words: []string{program, file}, dir: sh.dir, line: sh.line})
		} else if origin == fromBlob && isAny(program, interpreters) {
			sh.note("encoded-script", program)
		} else if origin == fromBlob || origin == fromDecoder {
			sh.note("decoded-script", program)
		} else if untrusted(origin) && isAny(program, interpreters) {
			sh.note("untrusted-code", origin)
		}
	}
}

func decodes(name string, args []string) bool {
	switch name {
	case "base64", "base32", "basenc", "openssl":
		return hasAny(args, "-d -D -di -id --decode")
	case "xxd":
		return hasAny(args, "-r -rp -revert")
	}
	return name == "uudecode"
}

// decoding tells text that the script carries from text that it is given.
func decoding(words []word) string {
	for _, w := range words {
		if len(w.text) >= 8 && !strings.ContainsAny(w.text, "*._") {
			return fromBlob
		}
	}
	return fromDecoder
}

// hostIn returns the host of the first URL among args: never its path or user, which can be secret.
func hostIn(args []string) string {
	for _, arg := range args {
		if u, err := url.Parse(arg); err == nil && u.Hostname() != "" {
			return strings.ToLower(u.Hostname())
		}
	}
	return unknownHost
}

// sourceIn is hostIn with the addresses as a private part, since one host serves
// many people's scripts. A version in an address makes no difference.
func sourceIn(args []string) string {
	var parts []string
	for _, arg := range args {
		if strings.Contains(arg, "/") {
			parts = append(parts, slices.DeleteFunc(strings.Split(arg, "/"), isVersion)...)
		}
	}
	return hostIn(args) + private + digest(parts...)
}

const unknownHost = "another host"

func (sh *shell) download(name string, words []word, args []string, input []word) []word {
	host := hostIn(args)
	output := []word{{"*", []string{fromDownload + sourceIn(args)}}}
	for i, arg := range args {
		short := len(arg) > 1 && arg[0] == '-' && arg[1] != '-'
		switch {
		case strings.Contains(arg, "://") && (name == "wget" || slices.ContainsFunc(args, keepsName)):
			file, _, _ := strings.Cut(arg, "?")
			sh.write(word{text: file}, output)
		case i+1 == len(args):
		case isAny(strings.ToLower(arg), "--output --output-document -outfile"), short && hasAnySuffix(arg, "o O"):
			sh.write(words[i+1], output)
		case hasAnyPrefix(arg, "--data --form --post-data --json") || arg == "-d" || arg == "-F":
			if body := words[i+1]; body.text == "@-" && len(input) > 0 {
				sh.send(input[0], host)
			} else {
				sh.send(body, host)
			}
		}
	}
	return output
}

func keepsName(flag string) bool {
	return flag == "--remote-name" || strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--") && strings.Contains(flag, "O")
}

// send notes secrets that a request carries as goods and not as its credential:
// a registry's key, in the body, to a host that is not that registry.
func (sh *shell) send(body word, host string) {
	for _, origin := range body.origins {
		secret := secretName(origin)
		if secret == "" || host == unknownHost || strings.Contains(host, "*") {
			continue
		}
		service, _, _ := strings.Cut(strings.ToLower(secret), "_")
		credential := hasAnySuffix(secret, "TOKEN PASSWORD KEY") && isAny(service, "npm pypi cargo crates rubygems nuget dockerhub docker")
		if credential && !strings.Contains(host, strings.TrimSuffix(service, "hub")) {
			sh.note("sends-secret", "secrets."+secret+" to "+host)
		}
	}
}
