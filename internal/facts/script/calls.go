package script

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

// ProgramName returns a program's name without its folder, version or .exe.
func ProgramName(s string) string {
	name := strings.TrimSuffix(strings.ToLower(path.Base(strings.ReplaceAll(s, `\`, "/"))), ".exe")
	if i := strings.LastIndex(name, "@"); i > 0 {
		name = name[:i]
	}
	if bare := strings.TrimRight(name, "0123456789."); match.Is(bare, "python pip") {
		return bare
	}
	return name
}

// unwrap drops the programs that only start another.
func unwrap(words []Word) []Word {
	for len(words) > 1 {
		name, skip := ProgramName(words[0].Text), 0
		switch next := words[1].Text; {
		case match.Is(name, wrappers):
			skip = 1
		case next == "run" && match.Is(name, "uv poetry pipenv pdm pipx rye"), match.Is(next, "exec dlx") && match.Is(name, "bundle npm pnpm yarn"):
			skip = 2
		default:
			return words
		}
		for words = words[skip:]; len(words) > 1; words = words[1:] {
			if text := words[0].Text; match.Is(text, "-u --user --with --group --extra --python --package --from") && len(words) > 2 {
				words = words[1:]
			} else if !strings.HasPrefix(text, "-") && !strings.Contains(text, "=") && !match.Version(strings.TrimRight(text, "smh")) {
				break
			}
		}
	}
	return words
}

// Call follows one simple command and returns what it prints.
func (sh *Shell) Call(words, input []Word) []Word {
	if len(words) > 0 && strings.Contains(words[0].Text, " ") && len(words[0].Origins) == 0 { // a variable that holds a command
		words = append(wordsOf(words[0].Text), words[1:]...)
	}
	for _, w := range words[:len(words)-len(unwrap(words))] {
		variable, value, _ := strings.Cut(w.Text, "=")
		sh.load(variable, value)
	}
	if words = unwrap(words); len(words) == 0 {
		return nil
	}
	c := Command{Dir: sh.Dir, Line: sh.Line}
	for _, w := range words {
		c.Words = append(c.Words, w.Text)
	}
	sh.Commands = append(sh.Commands, c)
	name, args := ProgramName(c.Words[0]), c.Words[1:]
	for _, trait := range CommandTraits(name, args) {
		sh.note(trait.Kind, trait.Detail)
	}
	if words[0].Text == "*" || strings.Contains(words[0].Text, "/") {
		sh.execute(name, slices.Concat(downloadedOrDecoded(words[0]), sh.Written[path.Base(words[0].Text)]))
	}
	all := slices.Concat(words[1:], input)
	switch {
	case match.Is(name, "cd pushd") && len(args) > 0:
		sh.Dir = ChangeDir(sh.Dir, args[len(args)-1])
	case name == "popd":
		sh.Dir = ""
	case name == "trap" && len(args) > 1:
		dir := sh.Dir
		sh.Run(Operands(append(args, ""))[0], sh.Line)
		sh.Dir = dir
	case name == "find":
		if i := slices.IndexFunc(args, func(arg string) bool { return match.Is(arg, "-exec -execdir") }); i >= 0 {
			sh.Run(strings.Join(args[i+1:], " "), sh.Line)
		}
	case match.Is(name, Interpreters):
		sh.interpret(name, words[1:], input)
	case match.Is(name, downloaders):
		return sh.download(name, words[1:], args, input)
	case decodes(name, args):
		return []Word{{"*", []string{decoding(input)}}}
	case match.Is(name, "sha256sum sha512sum shasum b2sum get-filehash minisign signify") || match.AnyIs(args, "--verify verify-blob"):
		clear(sh.Written)
	case name == "cat":
		for _, file := range words[1:] {
			input = append(input, sh.contents(file)...)
		}
		return input[:min(len(input), MaxOrigins)]
	case name == "tee" && len(args) > 0:
		sh.write(words[len(words)-1], input)
	case match.Is(name, "echo printf"):
		return []Word{{strings.Join(Operands(args), " "), originsOf(all)}}
	}
	return []Word{{"*", originsOf(all)}}
}

// downloadedOrDecoded leaves out the origins that give a command's name and not its code.
func downloadedOrDecoded(w Word) []string {
	if w.Text != "*" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.Origins), func(origin string) bool {
		return !match.Prefix(origin, fromDownload+" "+fromBlob+" "+fromDecoder)
	})
}

func ChangeDir(dir, to string) string {
	if to == "-" || strings.HasPrefix(to, "/") || len(dir) > MaxWord {
		return ""
	}
	if strings.HasPrefix(to, "*") {
		return to
	}
	return path.Join(dir, to)
}

// Operands returns the arguments that are no flags.
func Operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// interpret follows a program that runs code from an argument, a file or its input.
func (sh *Shell) interpret(name string, args, input []Word) {
	code, inline := input, true
	for i := 0; i < len(args); i++ {
		flag := strings.ToLower(args[i].Text)
		if match.Is(name, "eval iex invoke-expression") {
			code = args
		} else if match.Is(name, "pwsh powershell") && match.Is(flag, "-e -ec -enc -encodedcommand") {
			sh.execute(name, []string{decoding(args[i+1:])})
		} else if TakesCode(name, flag) {
			code = args[i+1 : min(i+2, len(args))]
		} else if match.Is(flag, "-o -eo -euo -euxo") && match.Is(name, Shells) {
			i++
			continue
		} else if !strings.HasPrefix(flag, "-") {
			code, inline = []Word{{Origins: slices.Concat(downloadedOrDecoded(args[i]), sh.Written[path.Base(args[i].Text)])}}, false
		} else if flag != "-" && flag != "-s" {
			continue
		}
		break
	}
	sh.execute(name, originsOf(code))
	var texts []string
	for _, w := range code {
		texts = append(texts, w.Text)
	}
	if inline && match.Is(name, Shells+" pwsh powershell") {
		sh.Run(strings.Join(texts, " "), sh.Line)
	} else if inline {
		sh.Commands = append(sh.Commands, ImportCommands(strings.Join(texts, " "), sh.Dir, sh.Line)...)
	}
}

func TakesCode(name, flag string) bool {
	if match.Is(name, Shells) {
		return strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--") && strings.HasSuffix(flag, "c")
	}
	return match.Is(flag, "-c -e -p -ne -pe --eval -command")
}

// execute notes where the code that a program runs comes from.
func (sh *Shell) execute(program string, origins []string) {
	for _, origin := range origins {
		if host, ok := strings.CutPrefix(origin, fromDownload); ok {
			sh.note("remote-script", host)
		} else if file, ok := strings.CutPrefix(origin, fromFile); ok {
			sh.Commands = append(sh.Commands, Command{Words: []string{program, file}, Dir: sh.Dir, Line: sh.Line})
		} else if origin == fromBlob && match.Is(program, Interpreters) {
			sh.note("encoded-script", program)
		} else if origin == fromBlob || origin == fromDecoder {
			sh.note("decoded-script", program)
		} else if Untrusted(origin) && match.Is(program, Interpreters) {
			sh.note("untrusted-code", origin)
		}
	}
}

func decodes(name string, args []string) bool {
	switch name {
	case "base64", "base32", "basenc", "openssl":
		return match.AnyIs(args, "-d -D -di -id --decode")
	case "xxd":
		return match.AnyIs(args, "-r -rp -revert")
	}
	return name == "uudecode"
}

// decoding returns the origin of decoded text: a blob written in the script, or anything else.
func decoding(words []Word) string {
	for _, w := range words {
		if len(w.Text) >= 8 && !strings.ContainsAny(w.Text, "*._") {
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
	return UnknownHost
}

// sourceIn is hostIn with the addresses as a private part, since one host serves
// many people's scripts. A version in an address makes no difference.
func sourceIn(args []string) string {
	var parts []string
	for _, arg := range args {
		if strings.Contains(arg, "/") {
			parts = append(parts, slices.DeleteFunc(strings.Split(arg, "/"), match.Version)...)
		}
	}
	return hostIn(args) + Private + Digest(parts...)
}

const UnknownHost = "another host"

func (sh *Shell) download(name string, words []Word, args []string, input []Word) []Word {
	host := hostIn(args)
	output := []Word{{"*", []string{fromDownload + sourceIn(args)}}}
	for i, arg := range args {
		short := len(arg) > 1 && arg[0] == '-' && arg[1] != '-'
		switch {
		case strings.Contains(arg, "://") && (name == "wget" || slices.ContainsFunc(args, keepsName)):
			file, _, _ := strings.Cut(arg, "?")
			sh.write(Word{Text: file}, output)
		case i+1 == len(args):
		case match.Is(strings.ToLower(arg), "--output --output-document -outfile"), short && match.Suffix(arg, "o O"):
			sh.write(words[i+1], output)
		case match.Prefix(arg, "--data --form --post-data --json") || arg == "-d" || arg == "-F":
			if body := words[i+1]; body.Text == "@-" && len(input) > 0 {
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

// send notes a registry's key that is sent in the body of a request, to a host
// that is not that registry.
func (sh *Shell) send(body Word, host string) {
	for _, origin := range body.Origins {
		secret := SecretName(origin)
		if secret == "" || host == UnknownHost || strings.Contains(host, "*") {
			continue
		}
		service, _, _ := strings.Cut(strings.ToLower(secret), "_")
		credential := match.Suffix(secret, "TOKEN PASSWORD KEY") && match.Is(service, registryKeys)
		if credential && !strings.Contains(host, strings.TrimSuffix(service, "hub")) {
			sh.note("sends-secret", "secrets."+secret+" to "+host)
		}
	}
}

// Interpreter returns the program that the "#!" line of code names, if it has such a line.
func Interpreter(code string) (name string, found bool) {
	first, _, _ := strings.Cut(code, "\n")
	command, found := strings.CutPrefix(first, "#!")
	if words := unwrap(wordsOf(command)); found && len(words) > 0 {
		return ProgramName(words[0].Text), true
	}
	return "", false
}

func wordsOf(s string) (words []Word) {
	for field := range strings.FieldsSeq(s) {
		words = append(words, Word{Text: field})
	}
	return words
}
