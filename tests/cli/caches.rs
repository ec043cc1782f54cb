//! Real package managers, confined, against a registry in a private network.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use hedgerow_testkit::{Isolation, have};
use serde_json::json;

use crate::home::Home;

struct Registry(Child);

impl Registry {
    fn start() -> Self {
        let mut server = Command::new("python3");
        server.args(["-c", include_str!("registry.py")]).stdout(Stdio::piped());
        let mut registry = Self(server.spawn().unwrap());
        BufReader::new(registry.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Every file in the home folder that is neither a workspace's nor Hedgerow's.
const USERS_FILES: &str = "cd; find . -mindepth 1 \\( -name ws -o -name hedgerow \\) -prune \
    -o ! -type d -printf '%p %s %T@ %n\\n' | sort";

/// `install` is a script that puts the package `$1` into a project in the current folder,
/// adding `$2` to the tool's command line. With `offline` there, it must need no registry.
fn works_with_the_users_cache(program: &str, settings: &str, install: &str, offline: &str) {
    if !have(program) || !have("python3") {
        return;
    }
    Isolation::PRIVATE_NETWORK.run(|| {
        let _registry = Registry::start();
        let home = Home::of_this_user();
        home.ok(settings);
        let line = format!("sh -ec 'cd $(mktemp -dp .); {install}' -");
        let bare = |package| home.ok(&format!("cd ~/outside; {line} {package}"));
        let confined = |options: &str, package: &str, more: &str| {
            let before = home.ok(USERS_FILES);
            let ran =
                home.sh(&format!("hedgerow run --report r {options} {line} {package} {more}"));
            assert_eq!(home.ok(USERS_FILES), before);
            ran
        };
        let installs = |options, package, more| {
            let ran = confined(options, package, more);
            assert_eq!(ran.code, 0, "{package} {more}\n{}{}", ran.stdout, ran.stderr);
            assert_eq!(home.json("ws/r")["denials"], json!([]), "{package} {more}");
        };

        bare("old");
        installs("", "old", offline);
        assert_ne!(confined("", "later", offline).code, 0, "nobody has downloaded it");
        bare("later");
        installs("", "later", offline);
        installs("--host-port 7001", "new", "");
        installs("", "new", offline);

        // The user clears the real caches, to which the mirror has links.
        home.ok("cd; chmod -R u+w .; rm -rf .cargo/registry .npm .yarn .cache/pip .cache/uv go");
        installs("--host-port 7001", "old", "");
    });
}

#[test]
fn cargo() {
    let settings = "mkdir ~/.cargo; cat >~/.cargo/config.toml <<END
source.crates-io.replace-with = 'test'
source.test.registry = 'sparse+http://127.0.0.1:7001/cargo/'
alias.c = ['check', '-q']
END";
    let install =
        "cargo init -q --lib --vcs none --name a; echo $1 = \\\"1\\\" >>Cargo.toml; cargo c $2";
    works_with_the_users_cache("cargo", settings, install, "--offline");
}

#[test]
fn npm() {
    let settings = "printf '%s\\n' registry=http://127.0.0.1:7001/npm/ audit=false \
        update-notifier=false //example.com/:_authToken=made-up >~/.npmrc";
    let install = "echo {} >package.json; npm install $1 $2; ls node_modules/$1";
    works_with_the_users_cache("npm", settings, install, "--offline");
}

#[test]
fn yarn() {
    let settings = "printf '%s\\n' 'npmRegistryServer: http://127.0.0.1:7001/npm' \
        'unsafeHttpWhitelist: [127.0.0.1]' 'enableTelemetry: false' >~/.yarnrc.yml";
    let install = "echo {} >package.json; env $2 yarn-berry add $1@1.0.0";
    works_with_the_users_cache("yarn-berry", settings, install, "YARN_ENABLE_OFFLINE_MODE=1");
}

#[test]
fn pnpm_downloads_again_but_corepack_keeps_what_it_has() {
    if !have("pnpm") || !have("corepack") || !have("python3") {
        return;
    }
    Isolation::PRIVATE_NETWORK.run(|| {
        let _registry = Registry::start();
        let home = Home::of_this_user();
        home.ok("export COREPACK_NPM_REGISTRY=http://127.0.0.1:7001/npm COREPACK_INTEGRITY_KEYS=0
            cd ~/outside; corepack pnpm@1.0.0
            printf '%s\\n' registry=$COREPACK_NPM_REGISTRY/ update-notifier=false >~/.npmrc");
        let before = home.ok(USERS_FILES);
        assert_eq!(home.ok("hedgerow run corepack pnpm@1.0.0"), "served\n");
        home.ok("echo {} >package.json; hedgerow run --host-port 7001 pnpm add new");
        assert_eq!(home.ok("ls -A"), "node_modules\npackage.json\npnpm-lock.yaml\n");
        assert_eq!(home.ok(USERS_FILES), before);
    });
}

#[test]
fn pip() {
    let settings = "mkdir -p ~/.config/pip; printf '%s\\n' [global] trusted-host=127.0.0.1 \
        disable-pip-version-check=true retries=0 >~/.config/pip/pip.conf";
    // Past any shim of pyenv's, which writes to its own folder after each install.
    // pip asks an index again every time, so only a file's own address works offline.
    let install = "$(python3 -c \"import sys; print(sys.executable)\") -m pip \
        install -t . http://127.0.0.1:7001/files/$1-1.0-py3-none-any.whl; ls $1.py";
    works_with_the_users_cache("pip", settings, install, "");
}

#[test]
fn uv() {
    let settings = "mkdir -p ~/.config/uv
        echo 'index-url = \"http://127.0.0.1:7001/simple\"' >~/.config/uv/uv.toml";
    let install = "uv venv; uv pip install $2 $1; .venv/bin/$1; uv tool run $2 $1";
    works_with_the_users_cache("uv", settings, install, "--offline");
}

#[test]
fn go() {
    let settings =
        "go env -w GOPROXY=http://127.0.0.1:7001/go GOSUMDB=off; go telemetry off || true";
    let install = "go mod init a; env $2 go get example.com/$1@v1.0.0; go build example.com/$1";
    works_with_the_users_cache("go", settings, install, "GOPROXY=off");
}

#[test]
fn cargo_keeps_git_dependencies_and_subcommands_but_no_credentials() {
    if !have("cargo") || !have("git") {
        return;
    }
    let home = Home::of_this_user();
    home.ok(r#"git() { command git -c user.name=a -c user.email=a@example.com "$@"; }
        cargo new -q --lib ~/dep; cd ~/dep; git add .; git commit -qm one; git tag one
        git commit -q --allow-empty -m two; cd ~/ws
        cargo init -q --lib --vcs none; echo "dep.git = 'file://$HOME/dep'" >>Cargo.toml
        cargo fetch; git -C ~/dep rev-parse one >~/first; mv ~/dep ~/away
        mkdir ~/.cargo/bin; ln -s /bin/echo ~/.cargo/bin/cargo-own
        echo 'registry.token = "made-up"' >~/.cargo/credentials.toml"#);
    assert_eq!(home.ok("hedgerow run cargo own"), "own\n");
    home.ok("hedgerow run cargo check --offline");
    // No checkout has this commit, so cargo clones it from the mirror.
    home.ok("hedgerow run sh -ec 'cargo update --offline dep --precise $(cat ~/first); cargo check --offline'");
    home.ok("mv ~/away ~/dep; rm -rf ~/.cargo/git Cargo.lock; hedgerow run cargo check");
    assert_eq!(home.ok("grep -Rl made-up ~/.cache/hedgerow || true"), "");
}

const FAKE_CACHE: &str = "mkdir -p ~/.npm/_cacache/{tmp,index-v5/a,content-v2/b}
    echo index >~/.npm/_cacache/index-v5/a/f; echo content >~/.npm/_cacache/content-v2/b/f";

#[test]
fn nothing_is_mirrored_until_a_tool_is_in_use() {
    let home = Home::new();
    home.ok(FAKE_CACHE);
    let listing = "hedgerow run sh -c 'ls $XDG_CACHE_HOME'";
    assert_eq!(home.ok(listing), "");
    assert_eq!(home.ok(&format!("touch package.json; {listing}")), "npm\n");
}

#[test]
fn a_warm_launch_walks_no_cache() {
    if !have("strace") {
        return;
    }
    let home = Home::new();
    home.ok(&format!("{FAKE_CACHE}; touch package.json"));
    let walks = || {
        home.ok("strace -o ~/trace -e openat,openat2 hedgerow run true; cat ~/trace")
            .contains("content-v2")
    };
    assert!(walks());
    assert!(!walks());
    home.ok("touch -d tomorrow ~/.npm/_cacache/tmp");
    assert!(walks());
}

#[test]
fn what_a_command_plants_in_its_cache_leads_nowhere() {
    let home = Home::new();
    home.ok(&format!("{FAKE_CACHE}; touch package.json; echo fund=false >~/.npmrc"));
    home.ok("echo safe >~/outside/f; touch -d 2020-01-01 ~/outside/f");
    for (place, plant) in [
        ("npm", "ln -s ~/outside"),
        ("npm/.hedgerow-mirror-v1", "ln -s ~/outside"),
        ("settings", "ln -s ~/outside"),
        ("$npm_config_userconfig", "ln -s ~/outside/f"),
        ("$npm_config_userconfig", "mkfifo"),
        ("npm/_cacache/index-v5/a", "ln -s ~/outside"),
        ("npm/_cacache/index-v5/a/f", "ln -s ~/outside/f"),
        ("npm/_cacache/index-v5/a/f", "mkfifo"),
        ("npm/_cacache/content-v2", "mkfifo"),
    ] {
        home.ok(&format!(
            "hedgerow run sh -ec 'cd $XDG_CACHE_HOME; rm -rf {place}; {plant} {place}'"
        ));
        home.ok("sleep 0.02; touch ~/.npmrc ~/.npm/_cacache/tmp ~/.npm/_cacache/index-v5/a/f");
        let read = "hedgerow run sh -c 'cd $XDG_CACHE_HOME/npm; cat _cacache/*/*/f $npm_config_userconfig'";
        assert_eq!(home.ok(read), "content\nindex\nfund=false\n", "{place}");
        assert_eq!(home.ok("cd ~/outside; ls -A; cat f"), "f\nsafe\n", "{place}");
    }
}

#[test]
fn a_hidden_cache_is_not_mirrored() {
    let home = Home::new();
    home.ok(&format!("{FAKE_CACHE}; touch package.json; echo fund=false >~/.npmrc"));
    home.ok("hedgerow run --hide ~/.npm --hide ~/.npmrc true");
    assert_eq!(home.ok("grep -RlE 'index|content|fund' ~/.cache/hedgerow || true"), "");
}

#[test]
fn the_users_own_choice_of_cache_stands() {
    let home = Home::new();
    let place = |options: &str| {
        home.ok(&format!("CARGO_HOME=~/outside hedgerow run {options} printenv CARGO_HOME"))
    };
    assert!(place("").starts_with("~/.cache/hedgerow/"));
    for options in [
        "--env CARGO_HOME",
        "--env CARGO_HOME=$HOME/outside",
        "--write ~/outside",
        "--mode danger-full-access",
    ] {
        assert_eq!(place(options), "~/outside\n", "{options}");
    }
}
