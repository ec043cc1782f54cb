//! Files as people save them, and what is said about those that are wrong.

use hedgerow_policy::Access::{Hidden, Write};

use crate::home::{Home, expect};

#[test]
fn any_usual_spelling_means_the_same() {
    let home = Home::new();
    let absolute = home.path("outside");
    for root in [
        "~/outside",
        "~/outside/",
        r"~\outside\",
        "../outside",
        "./../ws/..//outside/.",
        absolute.to_str().unwrap(),
    ] {
        for (start, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
            home.configure(format!("{start}# mine{line_end}writable_roots = ['{root}']{line_end}"));
            expect(&home.policy(""), Write, "outside/f");
        }
    }
}

#[test]
fn names_that_only_look_special_are_literal() {
    let home = Home::new();
    home.configure("hide = ['app/[id]', 'routes/$id.tsx', './$HOME', './~', '100%', 'é b']");
    let policy = home.policy("");
    expect(&policy, Hidden, "ws/app/[id] ws/routes/$id.tsx ws/$HOME ws/~ ws/100%");
    assert_eq!(policy.paths.access(&home.path("ws/é b")), Hidden);
}

#[test]
fn a_mistake_is_shown_with_its_line_and_a_remedy() {
    let home = Home::new();
    for (line, words) in [
        ("writeable_roots = []", "did you mean `writable_roots`"),
        ("network.alow = []", "did you mean `allow`"),
        ("profiles.p.Mode = 'read-only'", "did you mean `mode`"),
        ("mode = 'readonly'", "did you mean `read-only`"),
        ("hide = '.env'", "expected a sequence"),
        ("read = ['*.pem']", "looks like a pattern"),
        ("writable_roots = ['logs/day-?']", "looks like a pattern"),
        ("hide = ['*.{pem,key']", "is not a pattern"),
        ("hide = ['$HOME/key']", "names a variable"),
        ("hide = ['/home/${USER}/key']", "names a variable"),
        (r"hide = ['C:\Users\%USERNAME%\key']", "names a variable"),
        ("read = ['~other/key']", "another user's home"),
        ("network.sockets = ['']", "is empty"),
        ("hide = ['key ']", "ends with a space"),
        (r#"hide = ["C:\temp"]"#, "single quotes"),
        (r#"hide = ["C:\Users"]"#, "single quotes"),
        ("hide = [\u{201c}key\u{201d}]", "typographic quotes"),
        ("hide\u{a0}= []", "no-break"),
        ("network.allow = ['https://example.com']", "the host alone"),
        ("network.publish = [0]", "1 to 65535"),
        ("network.host_ports = [65536]", "1 to 65535"),
        ("timeout = 'soon'", "such as 500ms"),
        ("version = 2", "upgrade Hedgerow"),
        ("gpu = false", "duplicate key"),
    ] {
        home.configure(format!("gpu = true\r\n\r\n{line}\r\n"));
        home.refuses("", words);
        home.refuses("", "config.toml:3:");
    }
}

#[test]
fn a_flag_that_no_shell_expanded_is_a_mistake_unless_it_exists() {
    let home = Home::new();
    let hiding = |path: &str| {
        let mut sources = home.sources("");
        sources.flags.hide.push(path.into());
        sources.resolve()
    };
    assert!(hiding("*.pem").is_ok() && hiding("$HOME/key").is_err());
    home.make(&["ws/$HOME/key"]);
    expect(&hiding("$HOME/key").unwrap(), Hidden, "ws/$HOME/key");
}

#[test]
fn settings_that_contradict_are_refused() {
    let home = Home::new();
    home.configure("network = { deny = ['example.com'], publish = [3000] }");
    home.refuses("network.access = true", "--allow-host '*'");
    home.refuses("network.host_ports = [3000]", "both");
    home.configure("[profiles.a.profiles.b]");
    home.refuses("", "do not nest");
    home.configure("");
    home.write("ws/.hedgerow.toml", "[workspaces.'/']");
    home.refuses("", "belongs in your own");
}

#[test]
fn a_file_works_up_to_its_limit() {
    let home = Home::new();
    let padded = |size: usize| format!("hide = ['a']#{}", "x".repeat(size - "hide = ['a']#".len()));
    home.configure(padded(1 << 20));
    expect(&home.policy(""), Hidden, "ws/a");
    home.configure(padded((1 << 20) + 1));
    home.refuses("", "limit of 1 MiB");
    home.configure(format!("hide = {}", "[".repeat(100_000)));
    home.refuses("", "config.toml:1:");
}

#[test]
fn what_is_not_text_is_named_and_cannot_steer_the_terminal() {
    let home = Home::new();
    home.configure(b"# caf\xe9");
    home.refuses("", "save it as UTF-8");
    home.configure("\x1b[2J");
    home.refuses("", r"\u{1b}[2J");
    home.configure("");
    home.make(&["ws/.hedgerow.toml/"]);
    home.refuses("", "not a regular file");
}
