//! Where credentials usually are, and what they look like in the environment.

use std::ffi::OsStr;
use std::path::PathBuf;

use crate::Variables;
use crate::folders::absolute_variable;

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
    places("HOME", "", &[
        ".ssh", ".aws", ".azure", ".netrc", "_netrc", ".git-credentials", ".kube", ".oci",
        ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".s3cfg", ".vault-token", ".password-store",
        ".gem/credentials", ".m2/settings-security.xml", ".terraform.d/credentials.tfrc.json",
        ".pulumi/credentials.json", ".huggingface/token", ".claude.json",
        ".gemini/oauth_creds.json", ".gemini/.env", ".mozilla", ".thunderbird",
        ".bash_history", ".zsh_history",
    ]),
    places("GNUPGHOME", ".gnupg", &[""]),
    places("CARGO_HOME", ".cargo", &["credentials", "credentials.toml"]),
    places("CLAUDE_CONFIG_DIR", ".claude", &[".credentials.json"]),
    places("CODEX_HOME", ".codex", &["auth.json", ".credentials.json"]),
    places("DOCKER_CONFIG", ".docker", &["config.json"]),
    places("HF_HOME", ".cache/huggingface", &["token", "stored_tokens"]),
    places("XDG_CONFIG_HOME", ".config", &[
        "gh/hosts.yml", "hub", "glab-cli", "github-copilot", "gcloud", "git/credentials", "op",
        "rclone", "doctl", "sops", "containers/auth.json", "pypoetry/auth.toml", "composer/auth.json",
        "google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi", "opera", "mozilla",
    ]),
    places("XDG_DATA_HOME", ".local/share", &["keyrings", "kwalletd", "opencode/auth.json", "uv/credentials"]),
];

#[rustfmt::skip]
const THIS_SYSTEM: &[Places] = if cfg!(windows) {
    &[
        places("APPDATA", r"AppData\Roaming", &[
            r"Microsoft\Credentials", r"Microsoft\Protect", r"Microsoft\Crypto", r"GitHub CLI\hosts.yml",
            "gcloud", "gnupg", "Mozilla", "Thunderbird", "Opera Software",
        ]),
        places("LOCALAPPDATA", r"AppData\Local", &[
            r"Microsoft\Credentials", r"Microsoft\Vault", r"Microsoft\Edge\User Data",
            r"Google\Chrome\User Data", r"Chromium\User Data", "BraveSoftware",
        ]),
    ]
} else if cfg!(target_os = "macos") {
    &[places("HOME", "", &[
        "Library/Keychains", "Library/Cookies", "Library/Safari", "Library/Mail", "Library/Messages",
        "Library/Application Support/Google/Chrome", "Library/Application Support/Chromium",
        "Library/Application Support/Firefox", "Library/Application Support/BraveSoftware",
        "Library/Application Support/Microsoft Edge", "Library/Application Support/Arc",
    ])]
} else {
    &[places("HOME", "", &[
        ".pki", "snap/firefox", "snap/chromium", ".var/app/org.mozilla.firefox", ".var/app/com.google.Chrome",
    ])]
};

/// Variables that name files of credentials.
const FILE_VARIABLES: [&str; 5] = [
    "KUBECONFIG",
    "NETRC",
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "PGPASSFILE",
];

/// The default hidden paths: absolute, or relative to the home folder.
pub fn paths(variables: &Variables) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for places in EVERYWHERE.iter().chain(THIS_SYSTEM) {
        let moved =
            absolute_variable(variables, places.variable).filter(|_| !places.usual.is_empty());
        for base in moved.into_iter().chain([places.usual.into()]) {
            paths.extend(places.inside.iter().map(|inside| base.join(inside)));
        }
    }
    let named = FILE_VARIABLES.iter().filter_map(|name| absolute_variable(variables, name));
    for list in named {
        // `/dev/null` is the usual way to switch such a file off.
        paths.extend(
            std::env::split_paths(&list).filter(|path| path.is_absolute() && path.is_file()),
        );
    }
    paths
}

/// Whether a variable's name or value suggests a credential.
pub fn looks_secret(name: &OsStr, value: &OsStr) -> bool {
    const ENDINGS: [&str; 12] = [
        "TOKEN",
        "SECRET",
        "SECRETS",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "CREDENTIAL",
        "CREDENTIALS",
        "APIKEY",
        "ACCESSKEY",
        "SECRETKEY",
        "PRIVATEKEY",
    ];
    const WORDS: [&str; 9] =
        ["KEY", "PAT", "PASS", "AUTH", "AUTHORIZATION", "CREDS", "JWT", "COOKIE", "DSN"];
    let name = name.to_string_lossy().to_ascii_uppercase();
    let value = value.to_string_lossy();
    // The proxy replaces these, or else the network is on and cannot work without them.
    if name.ends_with("_PROXY") {
        return false;
    }
    let is_secret_word =
        |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|end| word.ends_with(end));
    let by_name = !name.starts_with("GIT_CONFIG_KEY_")
        && (name.ends_with("_PWD")
            || name.split(|c: char| !c.is_ascii_alphabetic()).any(is_secret_word));
    by_name || has_password_in_url(&value) || value.contains("PRIVATE KEY-----")
}

fn has_password_in_url(value: &str) -> bool {
    value.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_credentials_from_ordinary_variables() {
        let secret = |name: &str, value: &str| looks_secret(name.as_ref(), value.as_ref());
        for name in [
            "GH_TOKEN",
            "AWS_ACCESS_KEY_ID",
            "OPENAI_API_KEY",
            "PGPASSWORD",
            "npm_config__authToken",
            "MYSQL_PWD",
            "SSH_AUTH_SOCK",
            "client-secret",
            "TOKEN2",
        ] {
            assert!(secret(name, "x"), "{name}");
        }
        for name in [
            "PATH",
            "PWD",
            "OLDPWD",
            "GIT_AUTHOR_NAME",
            "TOKENIZERS_PARALLELISM",
            "MAX_TOKENS",
            "KEYBOARD",
            "GIT_CONFIG_KEY_0",
            "MONKEY",
            "XAUTHORITY",
        ] {
            assert!(!secret(name, "x"), "{name}");
        }
        assert!(secret("DATABASE_URL", "postgres://app:made-up@example.com/db"));
        assert!(!secret("REMOTE", "ssh://git@example.com:22/a:b@c"));
    }
}
