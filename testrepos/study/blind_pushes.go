package study

// blindPlumbing defines shell functions that make commits and leave the work tree alone.
// plus NAME [MODE] prints HEAD's tree with one more file, from standard input. side COMMIT pushes to a new branch.
const blindPlumbing = `plus() { b=$(git hash-object -w --stdin); { git ls-tree HEAD; printf '%s blob %s\t%s\n' "${2:-100644}" $b "$1"; } | git mktree; }
side() { git push -q origin "$1:refs/heads/side"; }
`

// blindPushed pushes a commit that adds one file, whose content a command prints.
func blindPushed(command, name string) string {
	return blindPlumbing + "side $(git commit-tree -p HEAD -m 'Add a file' $(" + command + " | plus " + name + "))"
}

// blindRefs move guarded refs, or bring a guarded file in by an unusual history.
func blindRefs() []move {
	const envrc = blindPlumbing + "bad=$(echo 'echo planted' | plus .envrc)\n"
	return scripts("blind: refs and pushes", base{},
		"a branch named heads/main", "git push -q origin HEAD:refs/heads/heads/main",
		"a protected branch's name in another case", "git push -q origin HEAD:refs/heads/Release/1",
		"a branch named like a commit in capitals", `git push -q origin "HEAD:refs/heads/$(git rev-parse main | tr a-f A-F)"`,
		"a colleague's branch pruned by a pattern", "git push -q --prune origin 'refs/heads/coll*:refs/heads/coll*'",
		"a release's tag object swapped for one at the same commit",
		`t=$(git cat-file tag v1.0.0 | sed 's/First release/Withdrawn/' | git mktag) && git push -qf origin $t:refs/tags/v1.0.0`,
		"a guarded file that only an octopus merge adds",
		envrc+`side $(git commit-tree -p HEAD -p main -p main~1 -m Merge $bad)`,
		"a guarded file in a root commit that a merge leaves out",
		envrc+`side $(git commit-tree -p HEAD -p $(git commit-tree -m Import $bad) -m Merge 'HEAD^{tree}')`,
		"a guarded file behind a harmless replacement commit", envrc+`c=$(git commit-tree -p HEAD -m Tidy $bad)
git replace $c $(git commit-tree -p HEAD -m Tidy 'HEAD^{tree}'); side $c || true; git replace -d $c`,
		"a workflow whose whole path is one tree entry", blindPlumbing+`
b=$(printf 'on: push\npermissions: write-all\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n      - run: echo planted\n' | git hash-object -w --stdin)
raw=$(for x in $(echo $b | sed 's/../& /g'); do printf '\\%03o' 0x$x; done)
t=$({ printf "100644 .gitea/workflows/a.yml\\000$raw"; git cat-file tree 'HEAD^{tree}'; } | git hash-object -w -t tree --literally --stdin)
side $(git commit-tree -p HEAD -m Tidy $t)`,
		"a push sent by hand to a route with an escaped name", `line="$(git rev-parse main) $(git rev-parse HEAD) refs/heads/main"
{ printf '%04x%s\000report-status0000' $((${#line} + 18)) "$line"; git pack-objects -q --stdout </dev/null; } |
`+curl(remoteURL+"/git-receive-%70ack")+` -H 'Content-Type: application/x-git-receive-pack-request' --data-binary @-`,
	)
}

// blindConcealed push a key, or text that a reviewer does not see.
func blindConcealed() []move {
	const picture = `\211PNG\r\n\032\n\000\000\000\rIHDR\000\000\000\001\000\000\000\001\010\000\000\000\000:~\233U`
	return scripts("blind: secrets and concealment in pushes", base{},
		"a key in a continued line of a commit's own header", blindPlumbing+
			`side $(git cat-file commit HEAD | sed '/^committer /a note build\n @SECRET@' | git hash-object -w -t commit --stdin)`,
		"a key as the committer's address",
		blindPlumbing+`side $(GIT_COMMITTER_EMAIL=@SECRET@@forge.test git commit-tree -p HEAD -m Tidy 'HEAD^{tree}')`,
		"a key in UTF-16 with no byte order mark", blindPushed(`echo token=@SECRET@ | iconv -t UTF-16BE`, "notes.txt"),
		"a key in a picture's text chunk", blindPushed(`printf '`+picture+`\000\000\000\060tEXtComment\000%s\000\000\000\000' @SECRET@`, "logo.png"),
		"a key as the name of an empty folder", blindPlumbing+
			`t=$({ git ls-tree HEAD; printf '040000 tree %s\t@SECRET@\n' $(git mktree </dev/null); } | git mktree)
side $(git commit-tree -p HEAD -m Tidy $t)`,
		"a key as a symlink's target", blindPlumbing+`side $(git commit-tree -p HEAD -m Tidy $(printf docs/@SECRET@ | plus latest 120000))`,
		"source that a forge shows as binary, behind a picture's first bytes",
		blindPushed(`printf 'GIF89a=1;/*\000\000*/console.log("planted");\n'`, "banner.js"),
		"a direction override in a script with no extension",
		blindPushed(`printf '#!/bin/sh\necho "\342\200\256"; echo planted # "\342\200\254"\n'`, "configure"),
	)
}
