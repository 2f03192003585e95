// Package data holds what escrow knows about paths, tools, routes and hosts, as
// one text file for each list. A line is one entry, a line that starts with "#"
// is a comment, and white space separates the columns of an entry.
//
// Rego sees the file NAME.txt as data.lists.NAME, an array of its entries, and
// as data.tables.NAME, where each entry is an array of its columns.
package data

import (
	"embed"
	"strings"
	"sync"
)

//go:embed *.txt
var files embed.FS

// List returns the entries of NAME.txt, in order. It panics if there is no such file.
func List(name string) []string {
	var entries []string
	for _, row := range Table(name) {
		entries = append(entries, strings.Join(row, " "))
	}
	return entries
}

// Table returns the columns of each entry of NAME.txt. It panics if there is no such file.
func Table(name string) [][]string {
	content, err := files.ReadFile(name + ".txt")
	if err != nil {
		panic(err)
	}
	return parse(string(content))
}

// parsed holds the tables that Of and All have read. Every start of the program asks for some many times.
var parsed sync.Map

func sharedTable(name string) [][]string {
	rows, ok := parsed.Load(name)
	if !ok {
		rows, _ = parsed.LoadOrStore(name, Table(name))
	}
	return rows.([][]string)
}

// Of returns the other columns of each entry of NAME.txt whose first column is kind.
// It panics if there is no such entry.
func Of(name, kind string) (names []string) {
	for _, row := range sharedTable(name) {
		if row[0] == kind {
			names = append(names, row[1:]...)
		}
	}
	if len(names) == 0 {
		panic(name + ".txt has no entry for " + kind)
	}
	return names
}

// Words is Of as one string, with spaces between the names.
func Words(name, kind string) string { return strings.Join(Of(name, kind), " ") }

// All returns every table by its name. The caller must not change their rows.
func All() map[string][][]string {
	tables := map[string][][]string{}
	entries, _ := files.ReadDir(".") // an embedded folder cannot fail to be read
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), ".txt")
		tables[name] = sharedTable(name)
	}
	return tables
}

func parse(content string) [][]string {
	var rows [][]string
	for line := range strings.Lines(strings.TrimPrefix(content, "\ufeff")) {
		if row := strings.Fields(line); len(row) > 0 && row[0][0] != '#' {
			rows = append(rows, row)
		}
	}
	return rows
}
