//! A remedy is safe to follow unread, and nothing is withheld in silence.

use crate::home::Home;

/// The options that Hedgerow proposes after `script` has failed, if it proposes any.
fn remedy(home: &Home, script: &str) -> Option<String> {
    let said = home.sh(&format!("hedgerow run sh -c '{script}'")).stderr;
    let options = said.lines().find_map(|line| line.strip_prefix("  to allow it: run with "));
    assert!(options.is_some() || said.contains("no safe way to allow it"), "{script}: {said}");
    options.map(str::to_owned)
}

#[test]
fn a_remedy_names_a_folder_that_is_yet_to_be_made() {
    for back_end in ["namespaces", "landlock"] {
        let home = Home::new();
        home.ok("mkdir ~/.config");
        for folder in ["~/.some-tool", "~/.config/some-tool"] {
            let script = format!("mkdir {folder} && touch {folder}/f");
            let options = remedy(&home, &script).unwrap();
            assert_eq!(options, format!("--write {folder}/"));
            home.ok(&format!("hedgerow run --backend {back_end} {options} sh -c '{script}'"));
        }
    }
}

#[test]
fn only_a_folders_remedy_ends_in_a_slash() {
    let home = Home::new();
    for script in ["echo >~/outside/f", "ln -s a ~/outside/f", "touch f; mv f ~/outside/f"] {
        assert_eq!(remedy(&home, script).unwrap(), "--write ~/outside", "{script}");
    }
    let call = r#"{"tool_name": "Write", "tool_input": {"file_path": "../outside/f"}}"#;
    let said =
        home.sh(&format!("echo '{call}' | hedgerow hook claude; hedgerow check write ~/outside/f"));
    assert_eq!(said.stdout.matches("--write ~/outside").count(), 2, "{said:?}");
    assert!(!said.stdout.contains("--write ~/outside/"), "{said:?}");
}

#[test]
fn a_model_hears_once_of_variables_and_not_of_its_own_key() {
    let home = Home::new();
    let said = |script: &str| {
        let run = "A_TOKEN=made-up ANTHROPIC_API_KEY=made-up hedgerow run --agent claude";
        home.sh(&format!("{run} sh -c '{script}'")).stderr
    };
    let first = said("exit 1");
    assert!(first.contains("--env A_TOKEN") && !first.contains("ANTHROPIC"), "{first}");
    assert_eq!(said("exit 2"), "");
    assert!(said("test -n \"$A_TOKEN\"").contains("--env A_TOKEN"));
}

#[test]
fn no_remedy_opens_home_a_credential_or_what_programs_obey() {
    let home = Home::new();
    home.ok("git init -q; cd; mkdir -p .config .gnupg .local/bin; touch .bashrc notes");
    for path in [
        "~/new",
        "~/.config/new",
        "~/.gnupg/lock",
        "~/.bashrc",
        "~/.local/bin/ls",
        ".git/hooks/x",
        ".mcp.json",
    ] {
        assert_eq!(remedy(&home, &format!("echo >>{path}")), None, "{path}");
    }
    assert_eq!(remedy(&home, "echo >>~/notes").unwrap(), "--write ~/notes");
    assert!(home.sh("hedgerow check read ~/.ssh/id").stdout.contains("no safe way"));
}

#[test]
fn a_half_done_checkout_is_told_though_git_succeeds() {
    let home = Home::new();
    home.ok("git init -qb old; git config user.name a; git config user.email a@example.com
        echo old >.mcp.json; git add -A; git commit -qm old
        git switch -qc new; echo new >.mcp.json; git commit -qam new; git switch -q old");
    let ran = home.sh("hedgerow run --git commit --report ~/r git switch -q new");
    assert!(ran.code == 0 && ran.stderr.contains("without changing ~/ws/.mcp.json"), "{ran:?}");
    assert_eq!(home.json("r")["hints"][0]["kind"], "unfinished_work");
    assert_eq!(home.ok("git restore .mcp.json; cat .mcp.json"), "new\n");
}

#[test]
fn a_failing_run_names_what_it_went_without() {
    let home = Home::new();
    let said = |options: &str, script: &str| {
        home.sh(&format!("A_TOKEN=made-up hedgerow run {options} sh -c '{script}'")).stderr
    };
    let told = said("", "exit 1");
    assert!(told.contains("--env A_TOKEN") && !told.contains("made-up"), "{told}");
    assert_eq!(said("--env A_TOKEN", "exit 1") + &said("", "exit 0"), "");
    assert!(said("", "nvidia-smi-absent").contains("--gpu"));
    let background = "sleep 99 & until grep -q sleep /proc/$!/comm; do :; done; exit 1";
    for back_end in ["namespaces", "landlock"] {
        let told = said(&format!("--backend {back_end}"), background);
        assert!(told.contains("ended with the command: sleep."), "{told}");
    }
}
