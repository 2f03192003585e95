package facts

// A Manifest says what a change does to a package, tool or editor file.
type Manifest struct{}
