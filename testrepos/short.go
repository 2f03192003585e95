package testrepos

import "flag"

// Short runs a package's tests, most of which start many programs. With -short
// and no -run, it runs only those that match Pattern.
type Short struct {
	M       interface{ Run() int }
	Pattern string
}

// Run is that of testing.M.
func (s Short) Run() int {
	flag.Parse()
	if run := flag.Lookup("test.run").Value; isShort() && run.String() == "" {
		_ = run.Set(s.Pattern)
	}
	return s.M.Run()
}

// isShort is testing.Short, for a package that the program's demo uses too.
func isShort() bool {
	short := flag.Lookup("test.short")
	return short != nil && short.Value.String() == "true"
}

// Slow skips a test under -short.
func Slow(t Tester) {
	if t.Helper(); isShort() {
		t.Skipf("it is too slow for -short")
	}
}
