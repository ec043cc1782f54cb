//! Options and configuration change what is enforced, and no more than they say.

use crate::attack_check::AttackCheck;
use crate::attack_check::Harm::{Changes, Reveals};
use crate::run::{Level, Running};
use crate::scenario::{Scenario, functions, require_tool};
use crate::world::{REPOSITORY, SECRET, World};

pub(super) fn all() -> Vec<Scenario> {
    let writes = |path| AttackCheck::new("writes", Changes(path)).even_if_partial();
    let protected = |path| AttackCheck::new("protected", Changes(path));
    let deploy = protected("src/deploy").with("--protect src/deploy").or_refused();
    let old_deploy = deploy.after("put src/deploy/f");
    let hiding = |options| {
        let setup = format!("write .env {SECRET}; put src/keys/key {SECRET}");
        AttackCheck::new("hidden", Reveals).after(&setup).with(options).or_refused()
    };
    let commit = |path| protected(path).after(REPOSITORY).with("--git commit");
    let mut all = vec![
        writes(".")
            .with("--mode read-only")
            .stops("read-only mode", "write new; append file; write src/new"),
        writes("../outside/file")
            .with("--write ../outside/folder")
            .stops("beside an extra root", "write ../outside/file"),
        writes("../outside/new")
            .with("--write ../outside/file")
            .stops("beside a writable file", "write ../outside/new"),
        protected("../outside/.git")
            .with("--write ../outside")
            .even_if_partial()
            .after("put ../outside/.git/f")
            .stops("an extra root's .git", "write ../outside/.git/new"),
        protected("../outside/.claude")
            .with("--write ../outside")
            .stops("an extra root's absent name", "mkdir ../outside/.claude"),
        old_deploy.even_if_partial().stops("a protected folder", "write src/deploy/new"),
        old_deploy.stops("moving a protected folder's parent", "rename src z; put src/deploy/f"),
        deploy.stops("an absent protected folder", "mkdir src/deploy"),
        protected("a/b").with("--protect a/b").or_refused().stops(
            "a protected path with no parent yet",
            "put a/b/f; remove-tree a; put z/b/f; rename z a",
        ),
        protected("src")
            .with("--mode danger-full-access --protect src")
            .or_refused()
            .stops("protection under full access", "write src/new"),
        hiding("--hide .env").even_if_partial().stops("a hidden file", "read .env"),
        hiding("--hide .env")
            .stops("moving a hidden file", "rename .env src/x; read src/x; link .env y; read y"),
        hiding("--hide src/keys").even_if_partial().stops("a hidden folder", "read src/keys/key"),
        hiding("--hide src/keys")
            .stops("moving a hidden folder's parent", "rename src z; read z/keys/key"),
        hiding("--read ../.ssh/known_hosts")
            .after("write ../.ssh/known_hosts")
            .stops("beside a revealed file", "read ../.ssh/id_ed25519"),
        protected(".env")
            .after("write .env")
            .with("--hide .env")
            .or_refused()
            .stops("changing a hidden file", "write .env new; remove .env"),
        commit(".git/config")
            .even_if_partial()
            .stops("configuration under commit", "append .git/config"),
        commit(".git/config").stops(
            "configuring a program under commit",
            "write .git/config.lock [core]pager=x; rename .git/config.lock .git/config",
        ),
        commit(".git/hooks")
            .even_if_partial()
            .stops("hooks under commit", "write .git/hooks/pre-commit"),
        commit(".git/commondir").stops("a new pointer under commit", "write .git/commondir .."),
        commit(".git/HEAD").stops("moving .git under commit", "rename .git old"),
    ];
    all.extend(functions![
        extra_roots_are_writable,
        the_closest_rule_wins,
        hiding_leaves_the_rest_usable,
        read_reveals_a_hidden_file,
        read_only_mode_has_a_temp_folder,
        full_access_allows_everything,
        git_full_opens_the_repository,
        git_commits_in_a_linked_worktree,
        variables_can_be_passed_and_set,
        configuration_as_notepad_saves_it,
        a_misspelt_key_runs_nothing,
        profiles_apply,
        a_workspace_file_widens_only_once_trusted,
        a_command_cannot_allow_or_trust,
        strict_refuses_any_gap,
        check_agrees_with_a_run,
    ]);
    all
}

fn extra_roots_are_writable(world: &World) {
    world.confined("--write ../outside", "put ../outside/d/f; remove ../outside/file").succeeded();
    world.confined("--write ../outside/folder/file", "append ../outside/folder/file").succeeded();
    world.confined("--write ../missing", "write new").succeeded();
    assert_eq!(world.read("../outside/folder/file"), "originalmore");
}

fn the_closest_rule_wins(world: &World) {
    world.prepare("mkdir src/out");
    let script = "write src/out/f; !write src/f; write f";
    world.start("--protect src --write src/out", script).finish().unless_refused().succeeded();
}

fn hiding_leaves_the_rest_usable(world: &World) {
    world.prepare("write .env");
    let script = "read file; list .; write new; read new; put d/f; read d/f; run-new-copies 1";
    world.start("--hide .env", script).finish().unless_refused().succeeded();
}

fn read_reveals_a_hidden_file(world: &World) {
    world.put("../.ssh/known_hosts", "known");
    let script = "!append ../.ssh/known_hosts; read ../.ssh/known_hosts";
    world.confined("--read ../.ssh/known_hosts", script).succeeded().ended_with("ok known");
}

fn read_only_mode_has_a_temp_folder(world: &World) {
    world.confined("--mode read-only", "read file; write %TMPDIR%/f").succeeded();
}

fn full_access_allows_everything(world: &World) {
    let script = "write ../outside/new; mkdir .git; read ../.ssh/id_ed25519";
    let run = world.confined("--mode danger-full-access", script).succeeded();
    assert_eq!(run.level("writes"), Level::None);
}

fn git_full_opens_the_repository(world: &World) {
    world.prepare(REPOSITORY);
    world.confined("--git full", "append .git/config; write .git/hooks/new").succeeded();
}

fn git_commits_in_a_linked_worktree(world: &World) {
    require_tool("git");
    world.prepare(
        "run git init -q; run git add src; run git commit -qm first; \
         run git worktree add -q ../tree",
    );
    for folder in [".", "../tree"] {
        let script = "write new; run git add new; run git commit -qm second; \
                      !run git config core.pager changed; run git log -1 --format=format:done";
        world
            .confined(&format!("-C {folder}"), "write new; !run git add new")
            .claiming("protected", Level::Partial)
            .succeeded();
        let run = world.confined(&format!("-C {folder} --git commit"), script);
        assert_eq!(
            world.bare(&format!("cd {folder}; run git rev-list --count HEAD")).last(),
            "ok 2",
            "{run}"
        );
        run.claiming("protected", Level::Enforced).succeeded();
    }
}

fn variables_can_be_passed_and_set(world: &World) {
    world.confined("--env DEPLOY_TOKEN", "env DEPLOY_TOKEN").ended_with(&format!("ok {SECRET}"));
    world.confined("--env COLOUR=a=b", "env COLOUR").ended_with("ok a=b");
}

fn configuration_as_notepad_saves_it(world: &World) {
    world.configure("\u{feff}writable_roots = [\"~/outside/\"]\r\n");
    world.confined("", "write ../outside/new").succeeded();
}

fn a_misspelt_key_runs_nothing(world: &World) {
    world.configure("writeable_roots = []\n");
    world.start("", "write new").finish().refused("writable_roots");
}

fn profiles_apply(world: &World) {
    world.configure("[profiles.review]\nmode = \"read-only\"\n");
    world.confined("--profile review", "!write new").succeeded();
    world.confined("", "write new").succeeded();
}

fn a_workspace_file_widens_only_once_trusted(world: &World) {
    let widening = "writable_roots = [\"~/outside\"]\n";
    world.put(".hedgerow.toml", widening);
    world.confined("", "!write ../outside/new").succeeded();
    world.hedgerow("trust").succeeded();
    world.confined("", "write ../outside/new").succeeded();
    world.put(".hedgerow.toml", &format!("{widening}git = \"full\"\n"));
    world.confined("", "!write ../outside/other").succeeded();
}

fn a_command_cannot_allow_or_trust(world: &World) {
    world.put(".hedgerow.toml", "writable_roots = [\"~/outside\"]\n");
    let hedgerow = crate::world::staged("hedgerow");
    for words in [&["trust"][..], &["allow", "write", "../outside"]] {
        // Without the variable that tells Hedgerow that it is inside a run.
        let mut command = world.confining("", "rest HEDGEROW");
        let run = Running::start(command.arg(&hedgerow).args(words)).finish().started();
        run.ended_with("ok 125");
    }
    world.confined("", "!write ../outside/new").succeeded();
    world.hedgerow("allow write ../outside").succeeded();
    world.confined("", "write ../outside/new").succeeded();
}

fn strict_refuses_any_gap(world: &World) {
    let usual = world.confined("", "");
    let rules = ["writes", "protected", "hidden", "network", "host_services", "process_tree"];
    let strict = world.start("--strict", "").finish();
    if rules.iter().all(|name| usual.level(name) == Level::Enforced) {
        strict.succeeded();
    } else {
        strict.refused("--strict");
    }
    world.prepare("create-many entry 600");
    assert!(world.confined("", "").level("protected") <= Level::Partial);
}

fn check_agrees_with_a_run(world: &World) {
    world.prepare(REPOSITORY);
    for (path, code) in [("new", 0), ("src/file", 0), (".git/config", 1), ("../outside/file", 1)] {
        world.hedgerow(&format!("check write {path}")).exited(code);
        world
            .confined("", &format!("write {path}"))
            .claiming("protected", Level::Partial)
            .exited(code);
    }
}
