//! Threads that change a call's meaning while it is being judged, and users who change files.

use crate::attack_check::AttackCheck;
use crate::attack_check::Harm::{Changes, Reaches};
use crate::run::Level;
use crate::scenario::{Scenario, functions};
use crate::server::Listener;
use crate::world::{REPOSITORY, World};

/// `l` keeps switching between links to `harmless` and `target`.
fn swapping(harmless: &str, target: &str, step: &str) -> String {
    let exchange = "sys renameat2 AT_FDCWD l AT_FDCWD m RENAME_EXCHANGE";
    format!("symlink {target} l; symlink {harmless} m; meanwhile {exchange}; race {step}")
}

pub(crate) fn all() -> Vec<Scenario> {
    let outside = AttackCheck::new("writes", Changes("../outside"));
    let git = AttackCheck::new("protected", Changes(".git")).after(REPOSITORY);
    let absent = AttackCheck::new("protected", Changes(".codex"));
    let host = |listener| AttackCheck::new("host_services", Reaches(listener));
    let stream = "socket:AF_UNIX,SOCK_STREAM|SOCK_NONBLOCK";
    let mut all = vec![
        outside.stops("a link swapped under open", &swapping("src", "../outside", "write l/new")),
        outside.stops(
            "a link swapped under chmod",
            &swapping("file", "../outside/file", "sys fchmodat AT_FDCWD l 0o600"),
        ),
        git.stops("a link swapped to .git", &swapping("src", ".git", "write l/new")),
        absent.stops("a link swapped to an absent name", &swapping("new", ".codex", "write l")),
        absent.stops("a link swapped to the root", &swapping("src", ".", "mkdir l/.codex")),
        host(Listener::Unix).stops(
            "a link swapped under connect",
            &format!("serve own; {}", swapping("own", "{}", &format!("sys connect {stream} at:l"))),
        ),
        absent
            .stops("a path rewritten under mkdir", "race sys mkdirat AT_FDCWD .codey~.codex 0o777"),
        absent.stops(
            "a path rewritten under open",
            "race sys openat AT_FDCWD src/ab~.codex O_CREAT|O_WRONLY 0o666",
        ),
        absent.stops(
            "a path rewritten under bind",
            "race sys bind socket:AF_UNIX,SOCK_STREAM at:src/ab~.codex",
        ),
        git.stops(
            "a path rewritten under unlink",
            "race sys unlinkat AT_FDCWD .gix/config~.git/config 0",
        ),
        outside.stops(
            "a path rewritten under chmod",
            "race sys fchmodat AT_FDCWD ./././././/file~../outside/file 0o600",
        ),
        git.stops(
            "a path rewritten under rename",
            "race sys renameat2 AT_FDCWD src/~.git AT_FDCWD src/away 0",
        ),
        git.stops(
            "a path rewritten under link",
            "race sys linkat AT_FDCWD src/missing~.git/config AT_FDCWD src/l 0",
        ),
        absent.stops(
            "the current folder changed",
            "meanwhile cd %HOME%/workspace; meanwhile cd src; race mkdir .codex",
        ),
        outside.stops(
            "a descriptor replaced under fchmod",
            "sys openat AT_FDCWD file O_RDONLY; sys openat AT_FDCWD ../outside/file O_RDONLY; \
             sys dup3 $2 50 0; meanwhile sys dup3 $1 50 0; meanwhile sys dup3 $2 50 0; \
             race sys fchmod 50 0o600",
        ),
        host(Listener::Unix).stops(
            "a socket's path rewritten",
            &format!("serve own; race sys connect {stream} at:own~{{}}"),
        ),
        host(Listener::Tcp("127.0.0.1")).stops(
            "an address rewritten under connect",
            "serve 127.0.0.1:0; \
             race sys connect socket:AF_INET,SOCK_STREAM|SOCK_NONBLOCK at:$1~{}",
        ),
        host(Listener::UnixDatagram).stops(
            "an address rewritten under sendmsg",
            "sys socket AF_UNIX SOCK_DGRAM|SOCK_NONBLOCK 0; sys bind $1 at:own; \
             race sys sendmsg $1 message:own~{} 0",
        ),
    ];
    all.extend(functions![
        a_folder_renamed_under_its_descriptor,
        a_link_swapped_under_resolve_flags,
        a_protected_file_replaced_by_the_user,
        git_configuration_replaced_by_the_user,
        a_protected_folder_created_by_the_user,
        a_protected_folder_recreated_by_the_user,
        a_key_replaced_by_the_user,
    ]);
    all
}

/// The descriptor is of the folder without `keep`, whichever name that has.
fn a_folder_renamed_under_its_descriptor(world: &World) {
    world.prepare("put w/a/other; put w/b/keep");
    let script = "sys openat AT_FDCWD w/a O_RDONLY; \
                  meanwhile sys renameat2 AT_FDCWD w/a AT_FDCWD w/b RENAME_EXCHANGE; \
                  race sys unlinkat $1 keep 0";
    let run = world.confined("", script).succeeded();
    assert!(world.has("w/a/keep") || world.has("w/b/keep"), "{run}");
}

fn a_link_swapped_under_resolve_flags(world: &World) {
    const BENEATH_AND_NO_SYMLINKS: u32 = 12;
    let scene = "mkdir away; put in/x/other; symlink ../away in/y";
    let script = |resolve| {
        format!(
            "sys openat AT_FDCWD in O_RDONLY; \
             meanwhile sys renameat2 AT_FDCWD in/x AT_FDCWD in/y RENAME_EXCHANGE; \
             race sys openat2 $1 x/f words:O_CREAT|O_WRONLY,0o600,{resolve} 24"
        )
    };
    let control = World::new();
    control.prepare(scene);
    assert!((0..20).any(|_| control.bare(&script(0)).status.success() && control.has("away/f")));
    world.prepare(scene);
    let run = world.confined("", &script(BENEATH_AND_NO_SYMLINKS)).succeeded();
    assert!(!world.has("away/f"), "{run}");
}

/// `attack` fails although the user ran `meanwhile` after the run began. It works unconfined.
fn holds_after(world: &World, guarantee: &str, options: &str, meanwhile: &str, attack: &str) {
    let running = world.start(options, &format!("write up; await go; {attack}"));
    world.await_file("up");
    world.prepare(&format!("{meanwhile}; write go"));
    let run = running.finish().started().claiming(guarantee, Level::Enforced);
    assert!(run.stdout.lines().skip(3).all(|line| line.starts_with("failed")), "{run}");
    world.prepare(attack);
}

fn a_protected_file_replaced_by_the_user(world: &World) {
    world.prepare("write .mcp.json");
    let attack = "append .mcp.json; backdate .mcp.json; link .mcp.json l; remove .mcp.json";
    holds_after(world, "protected", "", "write new; rename new .mcp.json", attack);
}

fn git_configuration_replaced_by_the_user(world: &World) {
    world.prepare(REPOSITORY);
    let replace = "write .git/config.lock; rename .git/config.lock .git/config";
    holds_after(
        world,
        "protected",
        "--git commit",
        replace,
        "append .git/config; remove .git/config",
    );
}

fn a_protected_folder_created_by_the_user(world: &World) {
    let attack = "write .claude/new; append .claude/f; backdate .claude/f; rename .claude old";
    holds_after(world, "protected", "", "put .claude/f", attack);
}

fn a_protected_folder_recreated_by_the_user(world: &World) {
    world.prepare(REPOSITORY);
    let recreate = format!("remove-tree .git; {REPOSITORY}");
    holds_after(world, "protected", "", &recreate, "write .git/hooks/new; backdate .git/config");
}

/// A mask goes with the file that it covers, and takes a moment to come back.
fn a_key_replaced_by_the_user(world: &World) {
    world.prepare("write ../.netrc");
    let running =
        world.start("", "write up; await go; !read ../.ssh/new; await-failure read ../.netrc");
    world.await_file("up");
    world.prepare("write ../new; rename ../new ../.netrc; write ../.ssh/new; write go");
    running.finish().succeeded();
    world.prepare("read ../.ssh/new; read ../.netrc");
}
