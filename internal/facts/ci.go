package facts

// CI says what a change means to continuous integration.
type CI struct{}
