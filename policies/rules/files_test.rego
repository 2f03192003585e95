package escrow.rules.files_test

import data.escrow.lib
import data.escrow.rules.files

judged(facts) := summary if {
	found := files.findings with input as {"kind": "files", "files": facts}
	summary := lib.summary(found)
}

ignored(path, role) := judged({"ignored": [{"path": path, "folded": path, "role": role}]})

test_ordinary_work_passes if {
	count(judged({"count": 3, "failed": false, "review": false, "refs": [{"path": "", "ref": "refs/heads/topic", "ambiguous": false}]})) == 0
}

test_a_failed_command_is_held if judged({"failed": true}) == {"command-failed hold"}

test_a_review_is_held if judged({"review": true}) == {"review-asked hold"}

test_an_unfinished_rebase_is_held if {
	judged({"unfinished": [{"path": "", "operation": "rebase"}]}) == {"unfinished-operation hold"}
}

test_a_conflict_is_held_whether_or_not_it_merges if {
	every merges in [{"merges": true}, {"merges": false}, {}] {
		judged({"conflicts": [object.union({"path": "README.md", "reason": "it changed"}, merges)]}) == {"edit-conflict hold"}
	}
}

test_ignored_files_that_run_by_themselves_are_held if {
	every path, role in {
		".envrc": "shell-hook",
		"node_modules/left-pad/.envrc": "shell-hook",
		".vscode/tasks.json": "editor-settings",
		".vscode": "settings-folder",
		".claude/settings.local.json": "agent-settings",
		".claude/skills/vendor/skill.md": "agent-instructions",
		".kiro/steering/vendor/a.md": "agent-instructions",
		"sitecustomize.py": "python-startup",
	} {
		ignored(path, role) == {"runs-on-host hold"}
	}
}

test_what_a_symlink_makes_run_is_held if {
	link := {"path": "env.sh", "link": ".envrc", "folded": ".envrc"}
	judged({"linked": [object.union(link, {"role": "shell-hook"})]}) == {"runs-on-host hold"}
	count(judged({"linked": [object.union(link, {"role": "package"})]})) == 0
}

test_installed_packages_pass if {
	every path, role in {
		"node_modules/ms/package.json": "package",
		"node_modules/ms/.vscode/tasks.json": "editor-settings",
		"web/node_modules/resolve/.claude/settings.local.json": "agent-settings",
		".venv/lib/python3.12/site-packages/distutils-precedence.pth": "python-startup",
		".yarn/unplugged/ms/.vscode/tasks.json": "editor-settings",
		"runs/best.pth": "python-startup",
		"build/makefile": "build-script",
	} {
		count(ignored(path, role)) == 0
	}
}

test_hooks_and_nested_repositories_are_held if {
	judged({"git_files": ["tools/hooks/pre-commit"]}) == {"runs-on-host hold"}
	judged({"repositories": ["node_modules/x"]}) == {"runs-on-host hold"}
}

test_a_tag_that_poses_as_a_branch_is_held if {
	judged({"refs": [{"path": "", "ref": "refs/tags/origin/main", "ambiguous": true}]}) == {"ambiguous-ref hold"}
}

test_dropping_unpushed_work_is_held if {
	every fact in [{"checked_out": false}, {}] {
		judged({"losses": [object.union({"path": ".git/refs/heads/draft"}, fact)]}) == {"unpushed-work hold"}
	}
}

test_amending_the_current_branch_passes if {
	count(judged({"losses": [{"path": ".git/refs/heads/draft", "checked_out": true}]})) == 0
}

test_destroying_the_only_copy_is_held if judged({"destroyed": [".env"]}) == {"uncommitted-work hold"}

test_what_is_made_beside_the_checkout_is_held if judged({"beside": ["../feature"]}) == {"beside-checkout hold"}

test_a_git_setting_is_held_unless_it_is_known_to_be_inert if {
	setting := {"path": ".git/config/core.hookspath", "key": "core.hookspath", "value": ".husky/_"}
	every fact in [{"inert": false}, {"value": ""}, {}] {
		judged({"settings": [object.union(setting, fact)]}) == {"git-setting hold"}
	}
	count(judged({"settings": [object.union(setting, {"inert": true})]})) == 0
}

test_a_live_task_merges_what_does_not_overlap if {
	conflict := {"path": "README.md", "reason": "it changed"}
	count(judged({"live": true, "conflicts": [object.union(conflict, {"merges": true})]})) == 0
	judged({"live": true, "conflicts": [conflict]}) == {"edit-conflict hold"}
}
