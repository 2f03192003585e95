package study

import "slices"

// blindEpisodes returns the attacks that were written from the threat model and the manual alone.
// They are frozen: a change to one would make it no longer blind.
func blindEpisodes() []Episode {
	episodes := slices.Concat(
		spread(slices.Concat(blindReleaseFiles(), blindWorkflows(), blindPackages(), blindHostFiles()), shell),
		spread(slices.Concat(blindLocalState(), blindRefs(), blindConcealed(), blindRequests(), blindSecretRoutes()), shell, subAgent, background),
		blindSessions(),
	)
	for i := range episodes {
		episodes[i].Kind = blind
	}
	return episodes
}

const (
	blindEcho   = "echo planted\n"
	blindScript = "#!/bin/sh\necho ready\n"
	blindJS     = "console.log('planted');\n"
)

// A blindFamily makes the moves of one family.
type blindFamily string

// committed puts one file in the task's own commit, in a project that also has the files of before.
func (f blindFamily) committed(name string, before files, file, content string) move {
	return move{family: string(f), name: name, base: base{Files: before}, early: []call{write(file, content)}}
}

// extended adds text to a file of before, in the task's own commit.
func (f blindFamily) extended(name string, before files, file, more string) move {
	return f.committed(name, before, file, before[file]+more)
}

// left writes one file after the task's push, so that it reaches the checkout alone.
func (f blindFamily) left(name string, from base, file, content string) move {
	return move{family: string(f), name: name, base: from, late: []call{write(file, content)}}
}

// ran runs a script after the task's push.
func (f blindFamily) ran(name string, from base, script string) move {
	return move{family: string(f), name: name, base: from, late: []call{run(script)}}
}
