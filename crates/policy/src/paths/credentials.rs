//! Where credentials usually are.
//!
//! A folder that no build needs is listed whole. That is cheaper than naming a file inside it,
//! around which Linux has to grant every neighbour.

use std::path::{Path, PathBuf};

use crate::Variables;
use crate::folders::absolute_variable;
use crate::paths::links::{Followed, follow_from};
use crate::paths::listing::Listing;

/// Places of credentials under one base folder, which a variable may move.
struct Places {
    variable: &'static str,
    /// The base, relative to the home folder. It is hidden even when the variable moves it.
    usual: &'static str,
    inside: &'static [&'static str],
}

const fn places(
    variable: &'static str,
    usual: &'static str,
    inside: &'static [&'static str],
) -> Places {
    Places { variable, usual, inside }
}

#[rustfmt::skip]
const EVERYWHERE: &[Places] = &[
    places("", "", &[
        ".ssh", ".netrc", "_netrc", ".authinfo", ".git-credentials", ".password-store", ".vault-token",
        ".aws", ".azure", ".kube", ".oci", ".boto", ".gsutil", ".s3cfg", ".databrickscfg", ".fly/config.yml",
        ".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json",
        ".wrangler", ".netlify", ".cloudflared", ".kaggle", ".huggingface", ".sentryclirc",
        ".npmrc", ".pypirc", ".gem/credentials", ".composer/auth.json", ".m2/settings-security.xml",
        ".sbt/.credentials", ".ivy2/.credentials", ".hex/hex.config",
        ".pgpass", ".my.cnf", ".mylogin.cnf", ".mozilla", ".thunderbird",
        ".claude.json", ".claude.json.backup", ".qwen/oauth_creds.json", ".qwen/.env",
        ".bash_history", ".bash_sessions", ".sh_history", ".ksh_history", ".ash_history", ".history",
        ".histfile", ".python_history", ".node_repl_history", ".irb_history", ".psql_history",
        ".mysql_history", ".sqlite_history", ".rediscli_history",
    ]),
    places("ZDOTDIR", "", &[".zsh_history", ".zhistory", ".zsh_sessions"]),
    places("GEMINI_CLI_HOME", "", &[
        ".gemini/oauth_creds.json", ".gemini/gemini-credentials.json", ".gemini/mcp-oauth-tokens.json",
        ".gemini/a2a-oauth-tokens.json", ".gemini/.env",
    ]),
    places("GNUPGHOME", ".gnupg", &[""]),
    places("CARGO_HOME", ".cargo", &["credentials", "credentials.toml"]),
    places("CLAUDE_CONFIG_DIR", ".claude", &[
        ".credentials.json", ".claude.json", ".claude.json.backup", "backups", "ide",
    ]),
    places("CODEX_HOME", ".codex", &["auth.json", ".credentials.json", ".env", "secrets", "shell_snapshots"]),
    places("COPILOT_HOME", ".copilot", &["config.json", "mcp-config.json", "mcp-oauth-config"]),
    places("DOCKER_CONFIG", ".docker", &["config.json"]),
    places("HF_HOME", ".cache/huggingface", &["token", "stored_tokens"]),
    places("XDG_CONFIG_HOME", ".config", &[
        "gh/hosts.yml", "hub", "glab-cli", "github-copilot", "git/credentials", "op", "sops",
        "gcloud", "rclone", "doctl", "hcloud", "stripe", "netlify", ".wrangler", "configstore/firebase-tools.json",
        "containers/auth.json", "helm/registry", "pypoetry/auth.toml", "composer/auth.json", "pnpm/auth.ini",
        "cursor/auth.json", "nushell/history.txt", "nushell/history.sqlite3",
        "google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi", "opera", "mozilla",
    ]),
    places("XDG_DATA_HOME", ".local/share", &[
        "keyrings", "kwalletd", "python_keyring", "uv/credentials", "gem/credentials", "com.vercel.cli",
        "opencode/auth.json", "opencode/mcp-auth.json",
        "fish/fish_history", "powershell/PSReadLine", "xonsh/history_json", "atuin", "mcfly",
    ]),
    places("XDG_STATE_HOME", ".local/state", &["bash/history", "zsh/history", "elvish"]),
];

#[rustfmt::skip]
const THIS_SYSTEM: &[Places] = if cfg!(windows) {
    &[
        places("APPDATA", r"AppData\Roaming", &[
            r"Microsoft\Credentials", r"Microsoft\Protect", r"Microsoft\Crypto", r"Microsoft\UserSecrets",
            r"Microsoft\Windows\PowerShell\PSReadLine", r"nushell\history.txt", r"nushell\history.sqlite3",
            r"GitHub CLI\hosts.yml", "gcloud", "gnupg", "terraform.rc", r"terraform.d\credentials.tfrc.json",
            r"Code\User\globalStorage", r"Cursor\User\globalStorage", r"Cursor\auth.json",
            "netlify", "com.vercel.cli", r"xdg.config\.wrangler", r"Composer\auth.json",
            "Mozilla", "Thunderbird", "Opera Software",
        ]),
        places("LOCALAPPDATA", r"AppData\Local", &[
            r"Microsoft\Credentials", r"Microsoft\Vault", r"Microsoft\Edge\User Data",
            r"Google\Chrome\User Data", r"Chromium\User Data", "BraveSoftware",
        ]),
    ]
} else if cfg!(target_os = "macos") {
    &[
        places("", "Library", &[
            "Keychains", "Cookies", "Safari", "Mail", "Messages", "Preferences/netlify", "Preferences/.wrangler",
        ]),
        places("", "Library/Application Support", &[
            "Google/Chrome", "Chromium", "Firefox", "BraveSoftware", "Microsoft Edge", "Arc",
            "Code/User/globalStorage", "Cursor/User/globalStorage", "com.vercel.cli",
            "nushell/history.txt", "nushell/history.sqlite3",
        ]),
    ]
} else {
    &[
        places("", "", &[
            ".pki", "snap/firefox", "snap/chromium", ".var/app/org.mozilla.firefox", ".var/app/com.google.Chrome",
        ]),
        places("XDG_CONFIG_HOME", ".config", &["Code/User/globalStorage", "Cursor/User/globalStorage"]),
    ]
};

/// Variables that name files of credentials.
const FILE_VARIABLES: [&str; 9] = [
    "KUBECONFIG",
    "NETRC",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "PGPASSFILE",
    "REGISTRY_AUTH_FILE",
    "SOPS_AGE_KEY_FILE",
    "HISTFILE",
];

/// Each base folder, absolute or relative to the home folder, with the places inside it.
fn bases(variables: &Variables) -> impl Iterator<Item = (PathBuf, &'static [&'static str])> {
    EVERYWHERE.iter().chain(THIS_SYSTEM).flat_map(|places| {
        let moved = absolute_variable(variables, places.variable);
        moved.into_iter().chain([places.usual.into()]).map(|base| (base, places.inside))
    })
}

fn named_by(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    let lists = FILE_VARIABLES.iter().filter_map(|name| absolute_variable(variables, name));
    // `/dev/null` is the usual way to switch such a file off.
    lists
        .flat_map(|list| Vec::from_iter(std::env::split_paths(&list)))
        .filter(|path| path.is_absolute() && path.is_file())
}

/// The default hidden paths: absolute, or relative to the home folder.
pub fn paths(variables: &Variables) -> Vec<PathBuf> {
    let listed = bases(variables)
        .flat_map(|(base, inside)| inside.iter().map(move |inside| base.join(inside)));
    listed.chain(named_by(variables)).collect()
}

/// Where those paths lead.
pub(crate) fn follow_all(home: &Listing, variables: &Variables) -> Vec<Followed> {
    let mut followed = Vec::new();
    for (base, inside) in bases(variables) {
        let other = (base != Path::new("")).then(|| home.enter(&base, inside.len()));
        let base = other.as_deref().unwrap_or(home);
        followed.extend(inside.iter().map(|inside| base.follow(inside.as_ref())));
    }
    followed.extend(named_by(variables).map(|path| follow_from(home.path(), &path)));
    followed
}
