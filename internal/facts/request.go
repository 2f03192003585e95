package facts

// A Request is an HTTP request that a task wants to send.
type Request struct{}
