package manifest

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

// codeLines yields each line that is neither blank nor a comment, trimmed, with
// its number. A line that ends in a backslash is joined to the next.
func codeLines(content []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var words []string
		number, first := 0, 0
		for line := range strings.Lines(string(content) + "\n\n") {
			number++
			line = strings.TrimSpace(line)
			if strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//") || strings.HasPrefix(line, "dnl ") {
				continue
			}
			if len(words) == 0 {
				first = number
			}
			line, continued := strings.CutSuffix(line, `\`)
			if words = append(words, strings.Fields(line)...); continued || len(words) == 0 {
				continue
			}
			if !yield(first, strings.Join(words, " ")) {
				return
			}
			words = words[:0]
		}
	}
}

var (
	downloadCommand = match.Regexp(`(?i)\b(curl|wget)(?:\.exe)?(?:["'],|\s+(?:-|["']?(?:https?:|ftp:|\$))[^;&|]*)`)
	downloadCall    = match.Regexp(`(?i)\b(urlopen|urlretrieve|(?:requests|httpx|https?|reqwest|reqwest::blocking|ureq|axios)(?:\.|::)(?:get|post|request)|` +
		`Invoke-WebRequest|Invoke-RestMethod|DownloadFile|DownloadString|Net::HTTP|URI\.open|TcpStream::connect|file ?\( ?DOWNLOAD)\b|` +
		`\b(fetch)\( ?["'\x60]https?:|^(ADD) (?:--\S+ )*https?:|\b(GIT_REPOSITORY) \S+|(/dev/tcp)/`)
	localAddress = match.Regexp(`^\w+://(localhost|127\.0\.0\.1|\[::1\])(:|$)`)
	packageList  = match.Regexp(`\b(install|add)\b[^;&|]*$`)
	decodeAndRun = match.Regexp(`(?i)\b(base64|xxd|openssl)\b[^|]*\s(-d|--decode|-r)\b.*\|\s*(sudo )?((ba|z|da)?sh|python3?|node|perl)\b|` +
		`\b(eval|exec|Function)\b.*\b(b64decode|atob|base64|fromhex|decompress|marshal\.loads)\b`)
	startsProcess = match.Regexp(`\b(subprocess\.\w+|os\.(?:system|popen|exec\w+|spawn\w+)|Command::new|exec|eval|__import__|cmdclass|system)(?:\(|\s*=)|(<!@?\(|["']action["'])`)
)

// scanLine notes a line of a build that downloads something, or runs decoded text.
func (f *file) scanLine(line string, number int) {
	if tool := downloadTool(line); tool != "" {
		shown := ""
		if address := addresses().FindString(line); address != "" {
			shown = hostOf(address)
		}
		f.put(item{kind: kindDownload, name: tool, id: downloadID(line), shown: shown, line: number})
	}
	if containsAny(strings.ToLower(line), "base64", "b64", "xxd", "openssl", "atob", "fromhex", "decompress", "marshal") && decodeAndRun().MatchString(line) {
		f.put(item{kind: kindDecode, name: "decoded text", id: fingerprint(line), line: number})
	}
}

// downloadID is the same for two lines that differ only in versions, or in
// commands before the download.
func downloadID(line string) string {
	if at := downloadCommand().FindStringIndex(line); at != nil {
		line = line[at[0]:]
	}
	return fingerprint(unversioned(line))
}

func downloadTool(line string) string {
	if !containsAny(strings.ToLower(line), "curl", "wget", "url", "http", "req", "axios", "invoke-", "download", "uri.", "tcp", "git_repo") {
		return ""
	}
	all := addresses().FindAllString(line, 2)
	if len(all) == 1 && localAddress().MatchString(hostOf(all[0])) {
		return ""
	}
	start := 0
	for _, at := range downloadCommand().FindAllStringSubmatchIndex(line, -1) {
		// In "apt-get install curl -y" it is a package's name.
		if !packageList().MatchString(line[start:at[0]]) || strings.Contains(line[at[0]:at[1]], "://") {
			return line[at[2]:at[3]]
		}
		start = at[1]
	}
	return firstGroup(downloadCall(), line)
}

func firstGroup(expression *regexp.Regexp, s string) string {
	if match := expression.FindStringSubmatch(s); match != nil {
		return strings.Join(match[1:], "")
	}
	return ""
}

func containsAny(s string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(s, word) })
}

func readBuildScript(f *file) error {
	for number, line := range codeLines(f.content) {
		f.scanLine(line, number)
	}
	return nil
}

// readInstallCode reads a program that runs wherever the package is built from source.
func readInstallCode(f *file) error {
	for number, line := range codeLines(f.content) {
		if call := firstGroup(startsProcess(), line); call != "" {
			f.put(item{kind: kindProcess, name: call, id: fingerprint(line), line: number})
		}
		if directRequirement().MatchString(line) {
			f.hosts(line)
		}
	}
	return readBuildScript(f)
}

var probeCall = match.Regexp(`(?i)\b(check_\w*source_(?:compiles|runs)|try_compile|try_run|\w+\.(?:compiles|links))\s*\(`)

// readProbingScript also notes each test program by which CMake or Meson turns a feature on.
func readProbingScript(f *file) error {
	content, line := string(f.content), 1
	for {
		at := probeCall().FindStringSubmatchIndex(content)
		if at == nil {
			return readBuildScript(f)
		}
		end := at[1]
		for depth := 1; depth > 0 && end < len(content); end++ {
			switch content[end] {
			case '(':
				depth++
			case ')':
				depth--
			}
		}
		line += strings.Count(content[:at[0]], "\n")
		probe := strings.Join(strings.Fields(content[at[1]:end]), " ")
		f.put(item{kind: kindProbe, name: strings.ToLower(content[at[2]:at[3]]), id: fingerprint(probe), line: line})
		line += strings.Count(content[at[0]:end], "\n")
		content = content[end:]
	}
}

// readAutoconf takes the whole file as a probe, since its macros expand to shell
// that nobody reads. A new version number, comment or indentation is no change.
func readAutoconf(f *file) error {
	var code strings.Builder
	for line := range strings.Lines(string(f.content)) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "dnl" || words[0][0] == '#' && !isDirective(strings.Join(words, "")) {
			continue
		}
		if line = strings.Join(words, " "); !strings.HasPrefix(line, "AC_INIT(") || containsAny(line, "`", "esyscmd", "$") {
			code.WriteString(unversioned(line) + "\n")
		}
	}
	f.put(item{kind: kindProbe, name: "autoconf", value: fingerprint(code.String())})
	return readBuildScript(f)
}

// isDirective tells a line of C in a probe from a comment.
func isDirective(packed string) bool {
	for _, directive := range []string{"#include", "#if", "#else", "#elif", "#endif", "#define", "#undef", "#error"} {
		if strings.HasPrefix(packed, directive) {
			return true
		}
	}
	return false
}
