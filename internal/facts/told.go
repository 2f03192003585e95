package facts

// Told is what a read would tell a stranger. It is all zero where nothing is counted.
type Told struct {
	Host    string `json:"host" doc:"Who is told: the request's host, or the one that a registry relays it to."`
	Bytes   int    `json:"bytes" doc:"How much of the request that host does not know already. At a free host, only the path counts here."`
	Task    int    `json:"task" doc:"How much the task would then have told strangers in all."`
	Relayed bool   `json:"relayed" doc:"Whether a registry would pass on to a stranger a name that came from neither a reply nor the task's first files."`
}
