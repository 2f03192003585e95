package manual

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task/profile"
)

// A setting is one key of config.toml or of a profile, or a table of them.
type setting struct {
	name, doc string
	value     string // the default, if it is not empty
	table     string // its heading, if it is a table
}

func settings() []setting { return settingsOf("", reflect.ValueOf(*config.Default())) }

func settingsOf(prefix string, table reflect.Value) (all []setting) {
	var nested []setting
	for field, value := range table.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		if field.Anonymous && name == "" {
			for _, s := range settingsOf(prefix, value) {
				if s.table != "" || strings.Contains(strings.TrimPrefix(s.name, prefix), ".") {
					nested = append(nested, s)
				} else {
					all = append(all, s)
				}
			}
			continue
		} else if name == "" || name == "-" {
			continue
		}
		s := setting{name: prefix + name, doc: field.Tag.Get("doc")}
		inner, within := value, s.name+"."
		if value.Kind() == reflect.Slice || value.Kind() == reflect.Map {
			inner = reflect.Zero(value.Type().Elem())
		}
		if value.Kind() == reflect.Map {
			within += "NAME."
		}
		if _, plain := reflect.New(inner.Type()).Interface().(encoding.TextUnmarshaler); inner.Kind() == reflect.Struct && !plain {
			if s.table = "[" + strings.TrimSuffix(within, ".") + "]"; value.Kind() == reflect.Slice {
				s.table = "[" + s.table + "]"
			}
			nested = append(append(nested, s), settingsOf(within, inner)...)
			continue
		}
		if !value.IsZero() || value.Kind() == reflect.Bool {
			s.value = written(value)
		}
		all = append(all, s)
	}
	return append(all, nested...)
}

// written returns a value as it is written in TOML.
func written(value reflect.Value) string {
	if named, ok := value.Interface().(fmt.Stringer); ok {
		return strconv.Quote(named.String())
	}
	switch value.Kind() {
	case reflect.String:
		return strconv.Quote(value.String())
	case reflect.Slice:
		elements := make([]string, value.Len())
		for i := range elements {
			elements[i] = written(value.Index(i))
		}
		return "[" + strings.Join(elements, ", ") + "]"
	}
	return fmt.Sprint(value.Interface())
}

// Settings returns the reference of config.toml and of agents' profiles, in Markdown.
func Settings() string {
	return "# Settings\n\n" + generated + "\n\nThese go in the operator's `config.toml`, which need not exist. An unknown setting is an error that names it.\n" +
		"A repository's `.escrow/config.toml` takes only those that [tune the rules](policy.md).\n" + tables(settings()) +
		"\n# Settings of a profile\n\nThese go in [an agent's profile](profiles.md#writing-a-profile), and not in `config.toml`.\n" +
		tables(settingsOf("", reflect.ValueOf(profile.Profile{})))
}

func tables(all []setting) string {
	const head = "\n| Setting | Default | Meaning |\n|---|---|---|\n"
	var page strings.Builder
	page.WriteString(head)
	for _, s := range all {
		if s.table != "" {
			fmt.Fprintf(&page, "\n## `%s`\n\n%s\n%s", s.table, s.doc, head)
			continue
		}
		if s.value != "" {
			s.value = "`" + s.value + "`"
		}
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", s.name[strings.LastIndex(s.name, ".")+1:], cell(s.value), cell(s.doc))
	}
	return page.String()
}
