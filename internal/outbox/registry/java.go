package registry

import (
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/text"
)

// Where Maven and Gradle look for the user's settings, in a home.
const (
	mavenSettings  = ".m2/settings.xml"
	gradleSettings = ".gradle/gradle.properties"
)

// An element is a part of Maven's settings, without its comments and attributes.
type element struct {
	XMLName  xml.Name
	Text     string     `xml:",chardata"`
	Children []*element `xml:",any"`
}

// all returns the elements at a path below e.
func (e *element) all(path ...string) (found []*element) {
	if len(path) == 0 {
		return []*element{e}
	}
	for _, child := range e.Children {
		if child.XMLName.Local == path[0] || path[0] == "*" {
			found = append(found, child.all(path[1:]...)...)
		}
	}
	return found
}

func (e *element) text(name string) string {
	for _, child := range e.all(name) {
		return strings.TrimSpace(child.Text)
	}
	return ""
}

// keep drops the children that have none of the names.
func (e *element) keep(names string) {
	e.Children = slices.DeleteFunc(e.Children, func(child *element) bool { return !match.Is(child.XMLName.Local, names) })
}

func (e *element) tidy() {
	e.XMLName.Space, e.Text = "", strings.TrimSpace(e.Text)
	for _, child := range e.Children {
		child.tidy()
	}
}

// addMaven gives the task Maven's settings with stand-ins. A server whose address only a project names is not bound.
func (m *Mirrors) addMaven(file string) {
	content, _ := text.ReadFile(file)
	decoder, settings := xml.NewDecoder(strings.NewReader(string(content))), &element{}
	decoder.CharsetReader = func(_ string, in io.Reader) (io.Reader, error) { return in, nil }
	if decoder.Decode(settings) != nil {
		return
	}
	settings.tidy()
	settings.keep("mirrors servers profiles activeProfiles pluginGroups offline interactiveMode")
	roots := map[string]string{}
	for _, at := range slices.Concat(settings.all("mirrors", "mirror"), settings.all("profiles", "profile", "repositories", "*"), settings.all("profiles", "profile", "pluginRepositories", "*")) {
		for _, address := range at.all("url") {
			address.Text, roots[at.text("id")] = m.add(setting{m.expand(address.Text), standin.Source{File: file}})
		}
	}
	for _, properties := range settings.all("profiles", "profile", "properties") {
		properties.Children = slices.DeleteFunc(properties.Children, func(p *element) bool { return holdsSecret(p.XMLName.Local, p.Text) })
	}
	for _, server := range settings.all("servers", "server") {
		id := server.text("id")
		server.keep("id username password configuration")
		for _, user := range server.all("username") {
			user.Text = m.expand(user.Text)
		}
		for _, password := range server.all("password") {
			password.Text = m.addPassword(roots[id], standin.Source{File: file, Entry: "the server " + id}, server.text("username"), m.expand(password.Text))
		}
		for _, configuration := range server.all("configuration") {
			configuration.keep("httpHeaders")
		}
		for _, header := range server.all("configuration", "httpHeaders", "*") {
			for _, value := range header.all("value") {
				name := header.text("name")
				value.Text = m.addHeader(roots[id], standin.Source{File: file, Entry: name + " of the server " + id}, name, "", m.expand(value.Text))
			}
		}
	}
	m.Files[mavenSettings], _ = xml.MarshalIndent(settings, "", "  ") // what was decoded can be encoded
}

var (
	secretProperty = match.Regexp(`(?i)^(.*?)[._-]?(password|passwd|passphrase|pass|pwd|token|secret|key|headervalue)$`)
	property       = match.Regexp(`^\s*([^\s=:#!][^\s=:]*)\s*[=:\s]\s*(.*?)\s*$`)
	escaped        = match.Regexp(`\\(.)`)
)

func holdsSecret(name, value string) bool {
	return secretProperty().MatchString(name) || len(secrets.Values([]byte(name+"="+value))) > 0 || strings.Contains(value, "://") && strings.Contains(value, "@")
}

// addGradle gives the task Gradle's properties with stand-ins. The password of
// NAME is bound if NAMEUrl says where; most often only the project's build does.
func (m *Mirrors) addGradle(home string) {
	file := filepath.Join(home, "gradle.properties")
	content, _ := text.ReadFile(file)
	written := map[string]setting{}
	for line := range strings.Lines(strings.ReplaceAll(string(content), "\\\n", "")) {
		// Those for the host's proxy, trust store and signing keys are of no use inside.
		if found := property().FindStringSubmatch(line); found != nil && !strings.HasPrefix(found[1], "systemProp.") && !strings.HasPrefix(found[1], "signing") {
			written[found[1]] = setting{escaped().ReplaceAllString(found[2], "$1"), standin.Source{File: file, Entry: found[1]}}
		}
	}
	for _, name := range m.variablesBetween("ORG_GRADLE_PROJECT_", "") {
		written[name] = setting{m.env.First("ORG_GRADLE_PROJECT_" + name), standin.Source{Variable: "ORG_GRADLE_PROJECT_" + name}}
	}
	beside := func(stem string, ends ...string) setting {
		for name, s := range written {
			if rest, found := strings.CutPrefix(name, stem); found && slices.Contains(ends, strings.ToLower(strings.TrimLeft(rest, "._-"))) {
				return s
			}
		}
		return setting{}
	}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		shown := written[name].value
		if found := secretProperty().FindStringSubmatch(name); found != nil && !match.Is(shown, "true false") && shown != "" {
			_, root := m.add(beside(found[1], "url", "repourl", "contexturl"))
			if user := beside(found[1], "user", "username").value; user != "" {
				shown = m.addPassword(root, written[name].from, user, shown)
			} else {
				shown = m.addSecret(root, written[name].from, shown)
			}
		} else if strings.HasPrefix(shown, "http") && strings.Contains(shown, "@") {
			shown, _ = m.add(written[name])
		} else if found == nil && holdsSecret(name, shown) {
			continue
		}
		m.Files[gradleSettings] = fmt.Appendf(m.Files[gradleSettings], "%s=%s\n", name, strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(shown))
	}
}
