package manifest

import (
	"path"
	"strings"
	"sync"
)

// The roles of a file. docs/policy.md explains them to people who write rules.
const (
	rolePackage        = "package"
	roleLockfile       = "lockfile"
	roleRegistry       = "registry-config"
	roleInstallCode    = "install-code"
	roleInstallHook    = "install-hook"
	roleBuildScript    = "build-script"
	rolePatch          = "dependency-patch"
	roleVendored       = "vendored"
	rolePythonStartup  = "python-startup"
	roleAgentSettings  = "agent-settings"
	roleInstructions   = "agent-instructions"
	roleEditorSettings = "editor-settings"
	roleEditorScript   = "editor-script"
	roleDevContainer   = "dev-container"
	roleGitHook        = "git-hook"
	roleHookConfig     = "hook-config"
	roleShellHook      = "shell-hook"
	roleAttributes     = "git-attributes"
	roleSubmodules     = "git-modules"
	roleGitSettings    = "git-settings"
	roleCodeOwners     = "code-owners"
	roleFolder         = "settings-folder"
)

// A fileKind is a role, and the reader of the file's format.
type fileKind struct {
	role string
	read func(*file) error
}

// A row gives the kind of some paths, in lower case. Each is a file's name, a
// "folder/name", a "folder/" with all below it, or a "*.extension", at any depth.
type row struct {
	fileKind
	paths string
}

func rows() []row {
	of := func(role string, read func(*file) error, paths string) row { return row{fileKind{role, read}, paths} }
	return []row{
		of(rolePackage, structured(readPackageJSON), "package.json package.yaml package.json5"),
		of(rolePackage, structured(readComposer), "composer.json"),
		of(rolePackage, structured(readDeno), "deno.json deno.jsonc"),
		of(rolePackage, structured(readPyProject), "pyproject.toml"),
		of(rolePackage, structured(readPipfile), "pipfile"),
		of(rolePackage, structured(readCondaEnvironment), "environment.yml environment.yaml"),
		of(rolePackage, readEmbeddedRequirements, "setup.cfg tox.ini"),
		of(rolePackage, structured(readCargo), "cargo.toml"),
		of(rolePackage, structured(readPubspec), "pubspec.yaml pubspec_overrides.yaml"),
		of(rolePackage, readGoModule, "go.mod go.work"),
		of(rolePackage, readPOM, "pom.xml"),
		of(rolePackage, readCodeManifest, "gemfile gems.rb *.gemfile *.gemspec podfile mix.exs package.swift"),
		of(rolePackage, readGradle, "*.gradle build.gradle.kts settings.gradle.kts init.gradle.kts build.sbt"),
		of(rolePackage, readMSBuild, "*.csproj *.fsproj *.vbproj directory.build.props directory.build.targets directory.packages.props"),

		of(roleLockfile, structured(readNPMLock), "package-lock.json npm-shrinkwrap.json"),
		of(roleLockfile, structured(readPNPMLock), "pnpm-lock.yaml"),
		of(roleLockfile, readYarnLock, "yarn.lock"),
		of(roleLockfile, readTOMLLock, "cargo.lock poetry.lock uv.lock pdm.lock pylock.toml"),
		of(roleLockfile, readGoSum, "go.sum go.work.sum"),
		of(roleLockfile, structured(readComposerLock), "composer.lock"),
		of(roleLockfile, structured(readJSONLock), "pipfile.lock bun.lock deno.lock package.resolved"),
		of(roleLockfile, readTextLock, "gemfile.lock gems.locked pubspec.lock podfile.lock mix.lock"),

		of(roleRegistry, readINI, `.npmrc .yarnrc pip.conf pip.ini .pypirc .pydistutils.cfg .bundle/config .gemrc .condarc go.env
			gradle-wrapper.properties maven-wrapper.properties .mvn/maven.config .mvn/jvm.config`),
		of(roleRegistry, structured(readSettings), `.yarnrc.yml bunfig.toml uv.toml poetry.toml pdm.toml .bowerrc
			.cargo/config .cargo/config.toml rust-toolchain.toml`),
		of(roleRegistry, structured(readPNPMWorkspace), "pnpm-workspace.yaml"),
		of(roleRegistry, readXMLSettings, "nuget.config .mvn/settings.xml .mvn/extensions.xml"),

		of(roleInstallCode, readInstallCode, "setup.py build.rs binding.gyp extconf.rb hatch_build.py pdm_build.py"),
		of(roleInstallHook, readWhole, ".pnpmfile.cjs .pnpmfile.mjs pnpmfile.js .yarn/releases/ .yarn/plugins/"),
		of(rolePatch, readWhole, ".yarn/patches/"),
		of(rolePythonStartup, readWhole, "*.pth sitecustomize.py usercustomize.py"),
		of(roleBuildScript, readBuildScript, `makefile gnumakefile makefile.am makefile.in *.mk dockerfile containerfile *.dockerfile
			rakefile *.rake justfile .justfile taskfile.yml taskfile.yaml magefile.go noxfile.py conftest.py build.xml build.zig
			gradlew gradlew.bat mvnw mvnw.cmd sconstruct`),
		of(roleBuildScript, readProbingScript, "cmakelists.txt *.cmake meson.build"),
		of(roleBuildScript, readAutoconf, "configure.ac configure.in *.m4"),

		of(roleAgentSettings, structured(readSettings), `.mcp.json .claude/settings.json .claude/settings.local.json .cursor/mcp.json
			.cursor/hooks.json .cursor/environment.json .cursor/cli.json .codex/config.toml .codex/hooks.json .gemini/settings.json
			.qwen/settings.json .github/mcp.json .vscode/mcp.json opencode.json opencode.jsonc .roo/mcp.json .aider.conf.yml`),
		of(roleAgentSettings, readWhole, `.claude/ .claude-plugin/ .codex/ .gemini/ .cursor/ .opencode/ .github/hooks/ .kiro/hooks/
			.kiro/settings/ .clinerules/hooks/ .amazonq/ .continue/ .windsurf/hooks.json .gitlab/duo/
			workflows/copilot-setup-steps.yml`),
		of(roleInstructions, readWhole, `agents.md agent.md agents.override.md claude.md claude.local.md gemini.md qwen.md .cursorrules
			.windsurfrules .clinerules .goosehints .rules .roorules .roomodes .github/copilot-instructions.md
			.claude/rules/ .claude/commands/ .claude/agents/ .claude/skills/ .cursor/rules/ .cursor/commands/ .cursor/skills/ .cursor/agents/
			.github/instructions/ .github/prompts/ .github/agents/ .github/skills/ .github/chatmodes/ .amazonq/rules/
			.agents/ .clinerules/ .kiro/steering/ .roo/ .junie/ .augment/ .devin/ .windsurf/`),

		of(roleEditorSettings, structured(readTasks), ".vscode/tasks.json"),
		of(roleEditorSettings, structured(readWorkspace), "*.code-workspace"),
		of(roleEditorSettings, structured(readSettings), ".vscode/settings.json .vscode/extensions.json .zed/settings.json .helix/languages.toml"),
		of(roleEditorScript, readWhole, `.nvim.lua .nvimrc .exrc .lvimrc .lazy.lua .dir-locals.el .dir-locals-2.el .idea/workspace.xml
			.idea/startup.xml .idea/watchertasks.xml .idea/externaldependencies.xml .idea/runconfigurations/ .idea/tools/`),
		of(roleDevContainer, structured(readDevContainer), "devcontainer.json .devcontainer.json"),

		of(roleGitHook, readWhole, `.husky/ .githooks/ .git-hooks/ .lefthook/ .lefthook-local/ .huskyrc .huskyrc.json .huskyrc.js
			.simple-git-hooks.json .simple-git-hooks.js .simple-git-hooks.cjs .overcommit.yml`),
		of(roleHookConfig, structured(readPreCommit), ".pre-commit-config.yaml .pre-commit-config.yml prek.toml"),
		of(roleShellHook, readWhole, ".envrc .envrc.local .autoenv .autoenv.zsh .mise/hooks/"),
		of(roleShellHook, structured(readMise), "mise.toml .mise.toml mise.local.toml .mise.local.toml .rtx.toml .mise/config.toml mise/config.toml"),
		of(roleAttributes, readAttributes, ".gitattributes"),
		of(roleSubmodules, readSubmodules, ".gitmodules"),
		of(roleGitSettings, readWhole, ".lfsconfig"),
		of(roleCodeOwners, readCodeOwners, "codeowners"),

		// As a file, such a name is a symlink or a submodule in the folder's place.
		of(roleFolder, nil, `.github .gitea .forgejo .gitlab .circleci .vscode .idea .zed .devcontainer .husky .githooks .cargo .yarn .mvn .bundle
			.claude .claude-plugin .cursor .codex .gemini .opencode .kiro .roo .agents .amazonq .windsurf .mise .github/workflows .github/actions`),
	}
}

var kinds = sync.OnceValue(func() map[string]fileKind {
	byPath := map[string]fileKind{}
	for _, r := range rows() {
		for _, name := range strings.Fields(r.paths) {
			byPath[name] = r.fileKind
		}
	}
	return byPath
})

// Role returns the role that a path has by its name alone, or "". The path is
// folded, as in facts.Change.
func Role(folded string) string { return kindOf(folded).role }

func kindOf(folded string) fileKind {
	known := kinds()
	dir, name := path.Split(folded)
	if kind, ok := known[folded[strings.LastIndexByte(strings.TrimSuffix(dir, "/"), '/')+1:]]; ok && dir != "" {
		return kind
	}
	if kind, ok := folderKind(known, dir); ok {
		return kind
	}
	if kind, ok := known[name]; ok && !isPageAboutAgents(dir, name) {
		return kind
	}
	if kind, ok := known["*"+path.Ext(name)]; ok {
		return kind
	}
	return patternKind(dir, name)
}

// isPageAboutAgents tells the one name that is too common to mean instructions below the top.
func isPageAboutAgents(dir, name string) bool { return name == "agent.md" && dir != "" }

// folderKind finds the outermost known folder. All of them start with a dot.
func folderKind(known map[string]fileKind, dir string) (fileKind, bool) {
	for rest := dir; rest != ""; {
		first, after, _ := strings.Cut(rest, "/")
		if strings.HasPrefix(first, ".") {
			second, _, isFolder := strings.Cut(after, "/")
			if kind, ok := known[first+"/"+second+"/"]; ok && isFolder {
				return kind, true
			}
			// Agents keep their notes and their own checkouts beside their settings.
			kind, ok := known[first+"/"]
			if scratch := kind.role == roleAgentSettings && (second == "plans" || second == "worktrees"); ok && !scratch {
				return kind, true
			}
		}
		rest = after
	}
	return fileKind{}, false
}

var (
	packagingName = pattern(`^(pre|post)?[-_]?(build|package|bundle|dist|install|release|publish|prepare|prepack|autogen|gulpfile|gruntfile)([-_.][\w.-]*)?\.(sh|bash|ps1|py|rb|[cm]?[jt]s)$`)
	toolFolder    = pattern(`^$|(^|/)(scripts?|tools?|build|bin|ci|hack|packaging)/$`)
)

// patternKind knows the names that the table cannot spell.
func patternKind(dir, name string) fileKind {
	stem, _, _ := strings.Cut(strings.TrimPrefix(name, "."), ".")
	switch ext, parent := path.Ext(name), path.Base(dir); {
	case (ext == ".txt" || ext == ".in") && (strings.Contains(stem, "requirements") || strings.HasPrefix(stem, "constraints") || parent == "requirements"):
		return fileKind{rolePackage, readRequirements}
	case stem == "lefthook" || stem == "lefthook-local":
		if ext == ".yml" || ext == ".yaml" || ext == ".toml" || ext == ".json" || ext == ".jsonc" {
			return fileKind{roleGitHook, structured(readSettings)}
		}
	case stem == "dockerfile" && ext != ".go" && ext != ".md", strings.Contains(name, ".config.") && strings.HasSuffix(ext, "s"):
		return fileKind{roleBuildScript, readBuildScript}
	case ext == ".patch" && parent == "patches" && strings.ContainsAny(name, "+@"):
		return fileKind{rolePatch, readWhole} // as patch-package and pnpm name them
	case strings.Contains(".sh.bash.ps1.py.rb.js.cjs.mjs.ts.cts.mts", ext) && toolFolder().MatchString(dir) && packagingName().MatchString(name):
		return fileKind{roleBuildScript, readBuildScript}
	}
	return fileKind{}
}
