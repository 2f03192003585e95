package facts

// A Request is an HTTP request that a task wants to send. It holds no query
// string, header value or body, but for the arguments of an MCP call.
type Request struct {
	Method   string   `json:"method" doc:"The method, as sent."`
	Host     string   `json:"host" doc:"The host in lower case, with the port unless that is the usual one."`
	Path     string   `json:"path" doc:"The path as sent, with secrets masked."`
	Segments []string `json:"segments" doc:"The path as a forgiving server reads it: split, then decoded, in lower case, with dots resolved."`
	Flat     []string `json:"flat" doc:"The same, but decoded before it is split, so that %2F parts segments too."`
	Plain    bool     `json:"plain" doc:"Whether the path has no empty or dot segment, no semicolon and no backslash."`
	HasQuery bool     `json:"has_query" doc:"Whether the URL has a query string."`
	Staged   bool     `json:"staged" doc:"False while the proxy asks whether it may stream through as a read. Any finding then has it staged and judged again."`
	Override bool     `json:"override" doc:"Whether a header or a parameter asks the server for another method, path or user."`
	Size     int64    `json:"size" doc:"The size of the body in bytes."`
	Shape    string   `json:"shape" doc:"What the body is: empty, json, form, git-fetch, lfs-download, other, or unreadable if it cannot be unpacked."`
	Service  string   `json:"service" doc:"git-receive-pack if the query string asks for that service, else empty."`
	Tunnel   string   `json:"tunnel" doc:"For a connection whose content cannot be staged: websocket, stream (of gRPC messages) or raw. Else empty."`
	Secrets  []string `json:"secrets" doc:"The formats of the secrets in its body, and known-value for one that the task read."`

	HeadSecrets []string `json:"head_secrets" doc:"The formats of the secrets in its URL and headers, but for those that the host gave out, or that log in to a host which is no stranger."`
	Unbound     []string `json:"unbound" doc:"The user's secrets whose stand-ins it logs in with, and that are not bound to its host yet, each as its name and file."`
	Told        Told     `json:"told" doc:"What it would tell a stranger, if it is a read."`

	LearnedFrom string `json:"learned_from" doc:"The fetched URL in whose text the task first met this destination, if any."`
	Repository  string `json:"repository,omitempty" doc:"Another repository on the checkout's forge, if it asks to fetch that with the user's login."`
	Model       string `json:"model,omitempty" doc:"Why it does not pass as part of a conversation, if it is for the model's host. It is then a write."`

	Listed  Listed     `json:"listed" doc:"What the operator's and the user's settings say of the destination."`
	GraphQL *GraphQL   `json:"graphql,omitempty" doc:"Its GraphQL operations, if it goes to a GraphQL endpoint or carries a mutation."`
	MCP     *MCP       `json:"mcp,omitempty" doc:"Its message, if it goes to one of the user's MCP servers."`
	Text    *ForgeText `json:"text,omitempty" doc:"What its fields and their text hold, if it may be a write to a forge's API."`
	Forge   *ForgeCall `json:"forge,omitempty" doc:"The pull request that it opens or comments on, at a host with a credential."`
}

// Listed says which lists name a request's destination.
type Listed struct {
	Registry   bool `json:"registry" doc:"It is a public package registry, or a mirror in the user's package settings."`
	Reads      bool `json:"reads" doc:"It is in network.read_hosts."`
	Writes     bool `json:"writes" doc:"It is in network.allow_writes."`
	Tunnels    bool `json:"tunnels" doc:"It is in network.allow_tunnels."`
	Credential bool `json:"credential" doc:"Escrow adds a credential for it."`
	AnyRead    bool `json:"any_read" doc:"Reads are not limited to listed places: network.limit_reads is off."`
}

// GraphQL describes every operation in a request, whichever one it selects.
type GraphQL struct {
	Parsed    bool     `json:"parsed" doc:"Whether all of it could be read in only one way."`
	Kinds     []string `json:"kinds" doc:"query, mutation or subscription, for each operation."`
	Mutations []string `json:"mutations" doc:"The top-level fields of its mutations, through aliases and fragments."`
	Fields    []string `json:"fields" doc:"The name of every field that it selects, at any depth, whatever its alias."`
}

// MCP describes a message to a server of the Model Context Protocol.
type MCP struct {
	Server      string         `json:"server" doc:"The server's name in the agent's settings or in [[mcp]]."`
	Method      string         `json:"method" doc:"Such as tools/call. It is empty for an answer to the server, and for a GET or a DELETE."`
	Tool        string         `json:"tool" doc:"The tool that it calls, or empty."`
	Annotations Annotations    `json:"annotations" doc:"What the server says of that tool, with the protocol's defaults."`
	Arguments   map[string]any `json:"arguments" doc:"All of its arguments, with secrets masked."`
	Answer      string         `json:"answer" doc:"For an answer to the server: bare if it is empty, declines, fails or lists roots, else content."`
	Fetches     bool           `json:"fetches" doc:"Whether it would pass as a read, but names a URL that the task may not read by itself."`
}

// Annotations are a server's own claims about a tool.
type Annotations struct {
	Listed      bool `json:"listed" doc:"The server lists the tool."`
	ReadOnly    bool `json:"read_only" doc:"It changes nothing. False if it is also marked destructive."`
	Destructive bool `json:"destructive" doc:"It may change or delete what is there, and not only add."`
	Idempotent  bool `json:"idempotent" doc:"A second call does nothing more."`
	OpenWorld   bool `json:"open_world" doc:"It may deal with others than its own service."`
}

// ForgeText is what a forge or a bot may act on in the query string and the body of a write.
type ForgeText struct {
	Parsed   bool     `json:"parsed" doc:"Whether all of it could be searched."`
	Commands []string `json:"commands" doc:"In lower case: each command that starts a line, such as /merge, and each bot that is named or assigned, with the next word, such as @dependabot merge."`
	Fields   []string `json:"fields" doc:"The names of the fields that it sets, at any depth, in lower case."`
}

// A ForgeCall is a call to a forge's API that opens a pull request or comments on one.
type ForgeCall struct {
	Call     string   `json:"call" doc:"open or comment."`
	Remote   string   `json:"remote" doc:"The task's remote that it is about; empty for any other repository."`
	Branch   string   `json:"branch" doc:"The pull request's head branch; empty if that is not known."`
	Issue    bool     `json:"issue" doc:"The forge says that it comments on an issue."`
	Own      bool     `json:"own" doc:"The actor created that branch through escrow, or this task pushed to it."`
	Fields   []string `json:"fields" doc:"The names of the fields that it sets."`
	Commands bool     `json:"commands" doc:"Whether its text has a line that a forge or a bot may obey, such as /merge."`
}

// A Destination is where a task's push or request goes.
type Destination struct {
	Name    string `json:"name" doc:"The real remote, or the request's scheme and host. This is what a person allows for the rest of a task."`
	Trusted bool   `json:"trusted" doc:"Whether it is in lineage.trusted."`
}

// Told is what a read would tell a stranger. It is all zero where nothing is counted.
type Told struct {
	Host    string `json:"host" doc:"Who is told: the request's host, or the one that a registry relays it to."`
	Bytes   int    `json:"bytes" doc:"How much of the request that host does not know already. At a free host, only the path counts here."`
	Task    int    `json:"task" doc:"How much the task would then have told strangers in all."`
	Relayed bool   `json:"relayed" doc:"Whether a registry would pass on to a stranger a name that came from neither a reply nor the task's first files."`
}
