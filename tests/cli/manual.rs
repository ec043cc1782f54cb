//! The examples and links in the README and the manual.

use std::fs;
use std::path::{Path, PathBuf};

use hedgerow_testkit::{Isolation, have};

use crate::home::Home;

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Each page's path and text.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = Path::new(TOP).join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let at_the_top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"];
    let pages = pages.chain(at_the_top.map(|name| Path::new(TOP).join(name)));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Each page is one session, in a new repository at `~/ws`. `…` stands for any text.
#[test]
fn each_session_prints_what_it_shows() {
    if !have("git") {
        return;
    }
    Isolation::PRIVATE_NETWORK.run(|| {
        let mut examples = 0;
        for (path, page) in pages() {
            if path.ends_with("windows.md") || path.ends_with("macos.md") {
                continue;
            }
            let home = Home::of_this_user();
            home.ok("git init -q");
            let session = format!("\n{}", blocks(&page, "console").concat());
            for example in session.split("\n$ ").skip(1) {
                let (line, shown) = example.split_once('\n').unwrap_or((example, ""));
                let printed = home.sh(&format!("exec 2>&1; set +e; {line}")).stdout;
                assert!(
                    fits(printed.trim_end(), shown.trim_end()),
                    "{path:?}\n$ {line}\n{printed}"
                );
                examples += 1;
            }
        }
        assert!(examples > 20, "only {examples} examples were found");
    });
}

fn fits(printed: &str, shown: &str) -> bool {
    let Some((head, tail)) = shown.split_once('…') else { return printed == shown };
    let Some(rest) = printed.strip_prefix(head) else { return false };
    (0..=rest.len()).filter_map(|start| rest.get(start..)).any(|rest| fits(rest, tail))
}

#[test]
fn each_settings_file_is_valid() {
    let home = Home::new();
    let pages = pages();
    // That page's file is the administrator's, which has a test of its own.
    let of_users = pages.iter().filter(|(path, _)| !path.ends_with("administrators.md"));
    let files: Vec<_> = of_users.flat_map(|(_, page)| blocks(page, "toml")).collect();
    assert!(!files.is_empty());
    for file in files {
        home.ok(&format!(
            "cat >~/example.toml <<'END'\n{file}END\nhedgerow plan --config ~/example.toml"
        ));
    }
}

#[test]
fn every_subcommand_and_option_of_run_is_described() {
    let home = Home::new();
    let help = home.ok("hedgerow run --help | grep -oE '^ +(-., )?--[a-z-]+' | grep -o -- '--.*'");
    let subcommands =
        home.ok("hedgerow --help | sed -n '/^Commands/,/^$/s/^  \\([a-z]*\\) .*/`\\1/p'");
    for name in help.lines().chain(subcommands.lines()).filter(|name| *name != "`help") {
        assert!(
            include_str!("../../docs/commands.md").contains(name),
            "docs/commands.md lacks {name}"
        );
    }
}

#[test]
fn the_readme_lists_every_page() {
    for (path, _) in pages().iter().filter(|(path, _)| !path.ends_with("README.md")) {
        let link = format!("]({})", path.strip_prefix(TOP).unwrap().display());
        assert!(include_str!("../../README.md").contains(&link), "README.md lacks {link}");
    }
}

#[test]
fn each_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            if !target.exists()
                || !(section.is_empty() || headings.any(|line| anchor(line) == section))
            {
                broken.push(format!("{link} in {}", path.file_name().unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
