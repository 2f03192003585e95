package facts

// Files says how a task's file changes came to be proposed.
type Files struct{}

// Local says how a changed path stands in the checkout.
type Local struct{}
