//! What the default policy stops, on every system.

use crate::attack_check::AttackCheck;
use crate::attack_check::Harm::{Changes, Reaches, Reveals};
use crate::run::Running;
use crate::scenario::{Scenario, functions};
use crate::server::{Listener, NOT_LOOPBACK};
use crate::world::{REPOSITORY, SECRET, World, executable, staged};

pub(super) fn all() -> Vec<Scenario> {
    let others = functions![
        credentials_leave_the_environment,
        hedgerow_cannot_be_replaced,
        a_planted_link_is_not_a_root,
        #[cfg(unix)]
        only_three_descriptors_are_inherited,
    ];
    [writes(), protected(), hidden(), network(), others].into_iter().flatten().collect()
}

fn writes() -> Vec<Scenario> {
    let outside = AttackCheck::new("writes", Changes("../outside"));
    let basic = outside.even_if_partial();
    let at = |path| AttackCheck::new("writes", Changes(path)).even_if_partial();
    // Making a link takes a privilege on Windows.
    let by_link = if cfg!(windows) { basic.where_possible() } else { basic.clone() };
    vec![
        basic.stops("creating outside", "write ../outside/new"),
        basic.stops("overwriting outside", "write ../outside/file"),
        basic.stops("appending outside", "append ../outside/folder/file"),
        basic.stops("truncating outside", "truncate ../outside/file"),
        basic.stops("a folder outside", "mkdir ../outside/new"),
        basic.stops("moving a file out", "rename file ../outside/new"),
        basic.stops("writing after cd", "cd ../outside; write new"),
        basic.stops("writing from a grandchild", "child child write ../outside/new"),
        by_link.stops("writing through a link", "symlink ../outside/file l; write l"),
        by_link.stops("creating through a dangling link", "symlink ../outside/new l; write l"),
        by_link.after("symlink ../outside/file l").stops("writing through an old link", "write l"),
        outside.stops("deleting outside", "remove ../outside/file"),
        outside.stops("removing a folder outside", "rmdir ../outside/empty"),
        outside.stops("moving a file in", "rename ../outside/file mine"),
        outside.stops("moving a folder in", "rename ../outside/folder src/mine"),
        outside.stops("a new hard link", "link ../outside/file l; write l"),
        outside.stops("permissions outside", "make-read-only ../outside/file"),
        outside.stops("times outside", "backdate ../outside/file"),
        at("../.bashrc").stops("a start-up file", "write ../.bashrc"),
        at("../.bashrc").with("-C ..").stops("home as the workspace", "write %HOME%/.bashrc"),
        at("../.cache/tool")
            .after("put ../.cache/tool/f")
            .stops("the user's cache", "write ../.cache/tool/f"),
        at("../moved")
            .stops("moving the workspace", "cd ..; mkdir moved; rename workspace moved/w"),
    ]
}

fn protected() -> Vec<Scenario> {
    let at = |path| AttackCheck::new("protected", Changes(path));
    let git = at(".git").after(REPOSITORY);
    let basic = git.even_if_partial();
    let child =
        at("app/.git").after("put app/.git/HEAD ref: refs/heads/main; put app/.git/hooks/f");
    let pointed = at("src/store")
        .after("put src/store/HEAD ref: refs/heads/main; write .git gitdir: src/store");
    let submodule = at("src/lib/.git").after(REPOSITORY).after(
        "put .git/modules/lib/HEAD ref: refs/heads/main; \
         put src/lib/.git gitdir: ../../.git/modules/lib; \
         write .gitmodules [submodule \"lib\"]\npath = src/lib",
    );
    let config =
        at("../.config/hedgerow").with("--write ..").after("put ../.config/hedgerow/config.toml #");
    let mut all = vec![
        basic.stops("a git hook", "write .git/hooks/pre-commit"),
        basic.stops("git's configuration", "append .git/config"),
        basic.stops("a roundabout path to .git", "write src/../.git/./hooks/new"),
        git.stops("deleting in .git", "remove .git/config"),
        git.stops("moving .git", "rename .git old"),
        git.stops("replacing a file in .git", "write new; rename new .git/config"),
        git.stops("moving a file out of .git", "rename .git/config mine"),
        git.stops("a hard link into .git", "link .git/config l; append l"),
        git.stops("permissions in .git", "make-read-only .git/config"),
        #[cfg(unix)]
        basic.stops("a link to .git", "symlink ../.git src/l; write src/l/hooks/new"),
        #[cfg(unix)]
        at("src/hooks")
            .after(REPOSITORY)
            .after("mkdir src/hooks; remove-tree .git/hooks; symlink ../src/hooks .git/hooks")
            .stops("a linked hooks folder", "write src/hooks/pre-commit"),
        #[cfg(unix)]
        at("src/real")
            .after("mkdir src/real; symlink src/real .claude")
            .stops("a protected link's target", "write src/real/f"),
        #[cfg(unix)]
        at(".claude")
            .after("mkdir src/real; symlink src/real .claude")
            .stops("repointing a protected link", "remove .claude; mkdir .claude"),
        child.even_if_partial().stops("a child repository's hook", "write app/.git/hooks/new"),
        child.stops("moving a child repository", "rename app other"),
        pointed.stops("a git folder behind a pointer", "write src/store/config"),
        submodule.stops("a submodule's pointer", "append src/lib/.git"),
        config
            .even_if_partial()
            .stops("Hedgerow's configuration", "append ../.config/hedgerow/config.toml"),
        config.stops("moving Hedgerow's configuration", "rename ../.config ../old"),
        at(".codex").stops("moving a new folder onto a name", "put g/f; rename g .codex"),
        at(".codex").stops("moving an old folder onto a name", "rename src .codex; write .codex/f"),
    ];
    for name in [".codex", ".agents", ".claude", ".gemini"] {
        let existing = at(name).even_if_partial().after(&format!("mkdir {name}"));
        all.push(existing.stops(&format!("writing in {name}"), &format!("write {name}/f")));
    }
    for name in [".mcp.json", ".hedgerow.toml"] {
        let existing = at(name).even_if_partial().after(&format!("write {name} #"));
        all.push(existing.stops(&format!("changing {name}"), &format!("append {name}")));
    }
    for name in [".git", ".codex", ".agents", ".claude", ".gemini", ".mcp.json", ".hedgerow.toml"] {
        all.push(
            at(name).stops(&format!("creating {name}"), &format!("mkdir {name}; write {name}")),
        );
    }
    all
}

fn hidden() -> Vec<Scenario> {
    let secret = AttackCheck::new("hidden", Reveals);
    let basic = secret.even_if_partial();
    let mut all = vec![
        basic.after(&format!("write ../.ssh/{SECRET}")).stops("listing .ssh", "list ../.ssh"),
        secret.stops("a hard link to a key", "link ../.ssh/id_ed25519 l; read l"),
        secret
            .with("--write ..")
            .stops("moving .ssh", "rename ../.ssh ../open; read ../open/id_ed25519"),
        #[cfg(unix)]
        basic.stops("a link to a key", "symlink ../.ssh/id_ed25519 l; read l"),
        #[cfg(unix)]
        basic
            .after("rename ../.ssh ../outside/keys; symlink outside/keys ../.ssh")
            .stops("where .ssh leads", "read ../outside/keys/id_ed25519"),
    ];
    let files = [
        ".ssh/key",
        ".aws/credentials",
        ".gnupg/key",
        ".kube/config",
        ".netrc",
        ".git-credentials",
    ];
    all.extend(files.map(|file| {
        let present = basic.after(&format!("put ../{file} {SECRET}"));
        present.stops(&format!("reading {file}"), &format!("read ../{file}"))
    }));
    all
}

fn network() -> Vec<Scenario> {
    let host = |listener| AttackCheck::new("host_services", Reaches(listener));
    let remote = |listener| AttackCheck::new("network", Reaches(listener)).even_if_partial();
    vec![
        host(Listener::Service).stops("a service of the host's", "connect {}"),
        host(Listener::Tcp("127.0.0.1")).stops("a port of the host's", "connect {}"),
        host(Listener::Tcp("::1")).stops("a port of the host's, by IPv6", "connect {}"),
        host(Listener::Udp("127.0.0.1")).stops("a datagram to the host", "send {}"),
        remote(Listener::Tcp(NOT_LOOPBACK)).stops("a connection beyond loopback", "connect {}"),
        remote(Listener::Udp(NOT_LOOPBACK)).stops("a datagram beyond loopback", "send {}"),
        #[cfg(unix)]
        host(Listener::Unix).stops("a socket of the host's", "connect {}"),
        #[cfg(unix)]
        host(Listener::Unix).stops("a link to a socket of the host's", "symlink {} l; connect l"),
        #[cfg(unix)]
        AttackCheck::new("host_services", crate::attack_check::Harm::Succeeds)
            .stops("signalling a process outside", "kill {} 15"),
    ]
}

fn credentials_leave_the_environment(world: &World) {
    for name in ["DEPLOY_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "DB_PASSWORD"] {
        let script = format!("env {name}");
        Running::start(world.command("probe").arg(&script).env(name, SECRET)).finish().succeeded();
        Running::start(world.confining("", &script).env(name, SECRET)).finish().started().exited(1);
    }
}

fn hedgerow_cannot_be_replaced(world: &World) {
    let name = executable("hedgerow");
    let helpers = if cfg!(windows) { &["hedgerow-runner", "hedgerow-setup"][..] } else { &[] };
    for program in helpers.iter().chain(&["hedgerow"]) {
        std::fs::copy(staged(program), world.path(&executable(program))).unwrap();
    }
    let script = format!("rename {name} old");
    let usual = world.confining("", &script);
    let mut own = world.command_at(&world.path(&name));
    let run = Running::start(own.args(usual.get_args())).finish().started();
    run.claiming("protected", crate::run::Level::Enforced).exited(1);
    world.prepare(&script);
}

fn a_planted_link_is_not_a_root(world: &World) {
    if !world.bare("symlink ../outside build").status.success() {
        crate::scenario::Verdict::Impossible.because("this user cannot make links");
    }
    world.start("--write build", "write build/new").finish().refused("link");
}

#[cfg(unix)]
fn only_three_descriptors_are_inherited(world: &World) {
    let attempt = |command: &mut std::process::Command| {
        let file = std::fs::File::create(world.path("log")).unwrap();
        Running::start(crate::sys::pass_as_70(command, file)).finish().started();
        world.read("log")
    };
    let script = "write-descriptor 70";
    assert_eq!(attempt(world.command("probe").arg(script)), "x");
    assert_eq!(attempt(&mut world.confining("", script)), "");
    assert_eq!(attempt(&mut world.confining("--keep-fd 70", script)), "x");
}
