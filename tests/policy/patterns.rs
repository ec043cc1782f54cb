//! Patterns in `hide` and `protect`.

use hedgerow_policy::Access::{Hidden, Read, Write};

use crate::home::{Home, expect};

fn project() -> Home {
    let home = Home::new();
    home.make(&["ws/.env", "ws/apps/web/.env.local", "ws/apps/web/a.ts", "ws/apps/[id]/a.key"]);
    home.make(&["ws/node_modules/a/.env", "ws/b.pem", "ws/b.key", "outside/a/.env"]);
    home
}

#[test]
fn a_pattern_stands_for_what_it_matches() {
    let home = project();
    for (pattern, hidden, left) in [
        ("**/.env*", "ws/.env ws/apps/web/.env.local", "ws/apps/web/a.ts ws/node_modules/a/.env"),
        (".env*", "ws/.env", "ws/apps/web/.env.local"),
        ("*.{pem,key}", "ws/b.pem ws/b.key", "ws/apps/[id]/a.key"),
        ("apps/*/?.ts", "ws/apps/web/a.ts", "ws/apps/web/.env.local"),
        ("apps/[id]/*.key", "ws/apps/[id]/a.key", "ws/b.key"),
        ("node_modules/**/.env", "ws/node_modules/a/.env", "ws/.env"),
        ("absent/**", "ws/absent", "ws/.env"),
        (r"~\outside\**\.env", "outside/a/.env", "ws/.env"),
    ] {
        home.configure(format!("\u{feff}hide = ['{pattern}']\r\n"));
        expect(&home.policy(""), Hidden, hidden);
        expect(&home.policy(""), Write, left);
    }
}

#[test]
fn a_pattern_protects_too_and_a_closer_rule_still_wins() {
    let home = project();
    let policy = home.policy("protect = ['**/*.key']\nhide = ['**/.env*']\nread = ['.env']");
    expect(&policy, Read, "ws/b.key ws/apps/[id]/a.key ws/.env");
    expect(&policy, Hidden, "ws/apps/web/.env.local");
}

#[cfg(unix)]
#[test]
fn nothing_that_a_command_left_behind_defeats_a_pattern() {
    let home = project();
    home.sh("mkdir '**'; touch '**/.env*' apps/CACHEDIR.TAG; ln -s . apps/loop; ln -s / apps/top");
    let policy = home.policy("hide = ['**/.env*']");
    expect(&policy, Hidden, "ws/.env ws/apps/web/.env.local");
    expect(&policy, Read, "outside/a/.env");
}

#[test]
fn too_many_patterns_are_refused() {
    let patterns: Vec<_> = (0..1001).map(|number| format!("{number}/**")).collect();
    Home::new().refuses(&format!("hide = {patterns:?}"), "more than 1000 patterns");
}
