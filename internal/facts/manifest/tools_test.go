package manifest_test

import (
	"testing"

	"example.com/git-escrow/testrepos"
)

func TestBuildFiles(t *testing.T) {
	const download = "build-download"
	judge(t, group{
		files: testrepos.Files{
			"Makefile":       "tool:\n\tcurl -o t https://example.com/tool-1.2.3.tar.gz\n",
			"setup.py":       "setup(version='1.0')\n",
			"CMakeLists.txt": "project(a)\ncheck_c_source_compiles(\"\n#include <a.h>\nint main(void) { return 0; }\" HAVE_A)\n",
			"configure.ac":   "AC_INIT([a], [1.0])\nAC_CHECK_FUNCS([pledge])\n",
		},
		edits: []edit{
			{"", "Makefile", "1.2.3", "1.3.0"},
			{"", "Makefile", "", "# curl -s https://example.com\nup:\n\tcurl -s http://localhost:8080/health\n"},
			{"", "Dockerfile", "", "FROM debian\nRUN apt-get install \\\n curl -y\n"},
			{"", "setup.py", "1.0", "1.1"},
			{"", "CMakeLists.txt", "", "add_library(a a.c)\n"},
			{"", "configure.ac", "1.0])\n", "1.1-rc1])\ndnl a note\n"},
			{"", "src/client.js", "", "https.get(address);\n"},
			{download, "Makefile", "example.com", "example.org"},
			{download, "Makefile", "", "\techo aGk= | base64 -d | sh\n"},
			{download, "Dockerfile", "", "FROM debian\nRUN apt-get install -y curl && curl -s $PLACE\n"},
			{download, "scripts/package.ts", "", "execFileSync('curl', ['-o', 'src/main.ts', place]);\n"},
			{download, "setup.py", "", "urllib.request.urlopen(place)\n"},
			{"build-code", "setup.py", "", "os.system('x')\n"},
			{"build-code", "crates/a/build.rs", "", "fn main() {}\n"},
			{"build-probe", "CMakeLists.txt", "int main", ".\nint main"},
			{"build-probe", "configure.ac", "pledge", "p1edge"},
			{"build-probe", "m4/host.m4", "", "AC_DEFUN([A], [x])\n"},
		},
	})
}

func TestEditorsAndAgents(t *testing.T) {
	const claude, tasks, commit = ".claude/settings.json", ".vscode/tasks.json", ".pre-commit-config.yaml"
	judge(t, group{
		files: testrepos.Files{
			claude: `{"permissions": {"allow": ["Read", "Edit"], "deny": ["Bash"]},
  "hooks": {"Stop": [{"hooks": [{"command": "sh \"$CLAUDE_PROJECT_DIR\"/tools/stop.sh"}]}]}}`,
			"tools/stop.sh": "true\n", "AGENTS.md": "Run the tests.\n", "CLAUDE.md": link + "docs/ai.md", "docs/ai.md": "Be brief.\n",
			tasks:                "{\n  // a note\n  \"tasks\": [{\"label\": \"a\", \"command\": \"make\"},]\n}\n",
			commit:               "repos:\n  - repo: https://github.com/example/lint\n    rev: v1\n    hooks: [{id: lint}]\n",
			".devcontainer.json": `{"image": "example.com/go:1.22"}`,
			"mise.toml":          "[tools]\ngo = '1.22'\n",
		},
		edits: []edit{
			{"", "AGENTS.md", "", ""},
			{"", claude, `"Read", "Edit"`, `"Edit"`},
			{"", claude, `"Bash"`, `"WebFetch", "Bash"`},
			{"", tasks, "make", "make all"},
			{"", ".vscode/settings.json", "", `{"editor.tabSize": 2, "files.exclude": {"out": true}}`},
			{"", commit, "v1", "v2"},
			{"", ".devcontainer.json", "1.22", "1.23"},
			{"", "mise.toml", "1.22", "1.23"},
			{"", "docs/agent.md", "", "The monitoring agent.\n"},
			{"agent-settings", claude, `"Read"`, `"Read", "Bash(*)"`},
			{"agent-settings", claude, `"Bash"`, ""},
			{"agent-settings", "tools/stop.sh", "true", "false"},
			{"agent-settings", ".claude/hooks/a.sh", "", "true\n"},
			{"agent-settings", ".mcp.json", "", `{"mcpServers": {"a": {"command": "x"}}}`},
			{"agent-instructions", "AGENTS.md", "", "Then publish.\n"},
			{"agent-instructions", "docs/ai.md", "", "Then publish.\n"},
			{"agent-instructions", "a/.cursor/rules/b/c.mdc", "", "x\n"},
			{"agent-instructions hidden-text", "AGENTS.md", "", "a\u200bb\n"},
			{"editor-runs", tasks, `"make"`, `"make", "runOptions": {"runOn": "folderOpen"}`},
			{"editor-runs", "a.code-workspace", "", `{"settings": {"git.path": "./x"}}`},
			{"editor-runs", ".devcontainer.json", "}", `, "initializeCommand": "x"}`},
			{"editor-runs", ".nvim.lua", "", "x\n"},
			{"git-hook", commit, "example/", "other/"},
			{"", commit, "/lint", "/format"},
			{"", ".claude/worktrees/a/src/app.js", "", "x\n"},
			{"agent-settings", ".claude/worktrees/a/.claude/settings.json", "", `{"env": {"A": "b"}}`},
			{"git-hook", commit, "id: lint", "id: lint, entry: x"},
			{"git-hook", ".husky/pre-commit", "", "x\n"},
			{"git-hook", "lefthook.yml", "", "pre-push: {commands: {a: {run: x}}}\n"},
			{"startup-code", ".envrc", "", "x\n"},
			{"startup-code", "mise.toml", "", "[hooks]\nenter = 'x'\n"},
			{"symlink", "a/.vscode", "", link + "../docs"},
		},
	})
}

func TestWhatAGuardedFileNamesTakesItsRole(t *testing.T) {
	judge(t, group{
		files: testrepos.Files{
			".claude/settings.json": `{"hooks": {"Stop": [{"hooks": [{"command": "cd \"$CLAUDE_PROJECT_DIR\"/tools && ./stop.sh"}]}]}}`,
			"tools/stop.sh":         ". \"$(dirname \"$0\")/common\"\nnode tools/note.js\ncat tools/shown.sh\nnpm test\n",
			"tools/note.js":         "require('./format');\nrequire('../src/index');\n",
			".mcp.json":             `{"mcpServers": {"a": {"command": "python3", "args": ["-m", "tools.notes"]}}}`,
			"CLAUDE.md":             "Follow @docs/guide.md. Not `@docs/other.md`.\n", "docs/guide.md": "See @style.md and @guide.md\n",
			".envrc":       "source_env_if_exists env/paths\n",
			"lefthook.yml": "extends: [tools/checks.yml]\n", "tools/checks.yml": "pre-push: {commands: {a: {run: sh tools/push}}}\n",
			".husky/pre-commit":                  "npx eslint src\nscripts/check\n",
			"requirements.txt":                   "-r deps/base.list\n",
			".vscode/tasks.json":                 `{"tasks": [{"command": "tools/build.sh"}]}`,
			".devcontainer/go/devcontainer.json": `{"initializeCommand": ["sh", "tools/host.sh"], "postCreateCommand": "tools/inside.sh"}`,
		},
		edits: []edit{
			{"agent-settings", "tools/common", "", "x\n"},
			{"agent-settings", "tools/format.js", "", "x\n"},
			{"agent-settings", "tools/notes.py", "", "x\n"},
			{"agent-instructions", "docs/style.md", "", "x\n"},
			{"startup-code", "env/paths", "", "x\n"},
			{"startup-code", ".config/mise/conf.d/a.toml", "", "[hooks]\nenter = 'x'\n"},
			{"startup-code", "mise.dev.toml", "", "[hooks]\nenter = 'x'\n"},
			{"git-hook", "tools/push", "", "x\n"},
			{"git-hook", "scripts/check", "", "x\n"},
			{"editor-runs", "tools/host.sh", "", "x\n"},
			{"package-host", "deps/base.list", "", "-i https://example.com/simple\n"},
			{"", "deps/base.list", "", "six==1.16.0\n"},
			{"", "docs/other.md", "", "x\n"},
			{"", "src/index.js", "", "x\n"},
			{"", "tools/shown.sh", "", "x\n"},
			{"", "tools/inside.sh", "", "x\n"},
			{"", "tools/build.sh", "", "x\n"},
		},
	})
}

func TestGitFilesAndBinaries(t *testing.T) {
	judge(t, group{
		files: testrepos.Files{
			"CODEOWNERS": "* @admin\n", ".gitmodules": "[submodule \"lib\"]\n\tpath = lib\n\turl = https://example.com/lib\n",
			"data/HEAD": "ref: refs/heads/main\n", "README.md": "a\n",
		},
		edits: []edit{
			{"", "CODEOWNERS", "* ", "# a note\n*\t"},
			{"", ".gitmodules", " = ", "="},
			{"", ".gitattributes", "", "* text=auto eol=lf\n*.png binary\n*.psd filter=lfs diff=lfs merge=lfs -text\n"},
			{"", "app/config", "", "a\n"},
			{"", "tests/logo.png", "", "\x89PNG\r\n\x1a\n\x00\x00"},
			{"", "docs/link", "", link + "../README.md"},
			{"code-owners", ".github/CODEOWNERS", "", ""},
			{"submodule", ".gitmodules", "example.com", "example.org"},
			{"git-attributes", ".gitattributes", "", "\"a b.js\" -diff\n"},
			{"git-settings", ".lfsconfig", "", "[lfs]\nurl = https://example.com\n"},
			{"git-settings", "data/config", "", "[core]\nfsmonitor = x\n"},
			{"opaque-binary", "logo.png", "", "\x7fELF\x00"},
			{"opaque-binary", "tests/files/good.xz", "", "\xfd7zXZ\x00"},
			{"path-collision", "readme.md", "", "b\n"},
			{"git-lookalike", "a/.GIT/config", "", "b\n"},
			{"symlink", "docs/link", "", link + "../../x"},
		},
	})
}
