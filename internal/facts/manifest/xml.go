package manifest

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"

	"example.com/git-escrow/policies/data"
)

// walkXML visits each element when it ends, with the names that lead to it.
func walkXML(content []byte, visit func(names []string, attributes []xml.Attr, text string)) error {
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(content, []byte("?"))))
	decoder.Entity = xml.HTMLEntity
	// UTF-16 is decoded by now, and what matters here is ASCII in every other encoding.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var names []string
	var attributes [][]xml.Attr
	var text []byte
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if line, _ := decoder.InputPos(); err != nil || len(names) > maxDepth {
			return malformed("XML", line)
		}
		switch t := token.(type) {
		case xml.StartElement:
			name := strings.ToLower(t.Name.Local[:min(maxShown, len(t.Name.Local))])
			names, attributes, text = append(names, name), append(attributes, t.Attr), nil
		case xml.CharData:
			text = append(text, t...)
		case xml.EndElement:
			last := len(names) - 1
			visit(names, attributes[last], strings.TrimSpace(string(text)))
			names, attributes, text = names[:last], attributes[:last], nil
		}
	}
}

func attribute(attributes []xml.Attr, name string) string {
	for _, a := range attributes {
		if strings.EqualFold(a.Name.Local, name) {
			return a.Value
		}
	}
	return ""
}

// commandPlugins run whatever their configuration says.
var commandPlugins = data.Of("tools", "maven-command")

func readPOM(f *file) error {
	return walkXML(f.content, func(names []string, _ []xml.Attr, text string) {
		switch place := strings.ToLower(strings.Join(names[max(0, len(names)-2):], "/")); {
		case strings.HasSuffix(place, "repository/url"):
			f.index(text)
		case place == "dependency/artifactid":
			f.add(kindDependency, text, "")
		case place == "dependency/systempath":
			f.source("a dependency", text)
		case place == "extension/artifactid", place == "plugin/artifactid" && slices.Contains(commandPlugins, text):
			f.add(kindBuild, text, "")
		case place == "configuration/executable" && (text == "curl" || text == "wget"):
			f.add(kindDownload, text, "")
		case slices.Contains(names, "configuration"):
			f.scanLine(text, 0)
		}
	})
}

func readMSBuild(f *file) error {
	return walkXML(f.content, func(names []string, attributes []xml.Attr, text string) {
		switch names[len(names)-1] {
		case "packagereference":
			f.add(kindDependency, attribute(attributes, "Include"), "")
		case "restoresources", "restoreadditionalprojectsources":
			f.hosts(strings.ReplaceAll(text, ";", " "))
		case "exec", "prebuildevent", "postbuildevent", "code":
			command := attribute(attributes, "Command") + text
			f.put(item{kind: kindBuild, name: "Exec", id: command, shown: command})
		case "downloadfile":
			f.put(item{kind: kindDownload, name: "DownloadFile", id: unversioned(attribute(attributes, "SourceUrl"))})
		}
	})
}

func readXMLSettings(f *file) error {
	return walkXML(f.content, func(names []string, attributes []xml.Attr, text string) {
		values := []string{text}
		for _, a := range attributes {
			if a.Name.Space == "" && a.Name.Local != "xmlns" {
				values = append(values, a.Name.Local+"="+a.Value)
			}
		}
		slices.Sort(values)
		if value := strings.TrimSpace(strings.Join(values, " ")); value != "" || names[len(names)-1] == "clear" {
			f.put(item{kind: kindSetting, name: strings.Join(names[1:], "."), id: unversioned(value), shown: outline(value)})
		}
	})
}
