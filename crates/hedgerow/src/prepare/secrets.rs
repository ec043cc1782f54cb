//! What a run with secrets needs: an authority, and files that make the command's tools trust it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use hedgerow_backend::{Blank, Description, append_words};
use hedgerow_policy::text::{digest, printable};
use hedgerow_policy::{Error, Policy, Result, Variables};
use hedgerow_proxy::{Interception, Roots};

use super::scratch::removal::remove;

/// The variable that the proxy, like OpenSSL, Go and uv, takes roots from.
const ROOTS: &str = "SSL_CERT_FILE";
const NPM_ROOTS: &str = "npm_config_cafile";
/// Each names a PEM file that most of these tools trust in place of their own roots.
const BUNDLES: [&str; 14] = [
    ROOTS,
    "AWS_CA_BUNDLE",
    "BUNDLE_SSL_CA_CERT",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    NPM_ROOTS,
];
const SHARED_BUNDLE: &str = "roots.pem";
const JAVA_STORE: &str = "roots.jks";

/// In the workspace's cache folder, which every back end lets a command read.
const FOLDER_PREFIX: &str = "hedgerow-trust-";
/// When a folder that a killed run left behind is removed.
const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Keeps the values out of `description`, and points its tools at the files of [`furnish`].
pub(super) fn point(description: &mut Description) -> Result<()> {
    let Description { policy, environment, program, arguments, .. } = description;
    if policy.secrets.is_empty() {
        return Ok(());
    }
    // A command can read the command line of this process too.
    let words = Vec::from_iter(std::env::args_os().chain([program.clone()]));
    for secret in &policy.secrets {
        secret.conceal(environment);
        if arguments.iter().chain(&words).any(|word| secret.is_in(word)) {
            return Err(Error::refused(
                format!("an argument holds the value of the secret {}", printable(&secret.name)),
                "leave its variable for the command to expand, as in sh -c '… \"$NAME\"'",
            ));
        }
    }
    let folder = policy.cache.join(format!("{FOLDER_PREFIX}{}", Blank::Authority.mark()));
    for name in BUNDLES {
        environment.retain(|other, _| !other.eq_ignore_ascii_case(name));
        let file = folder.join(bundle_name(users_bundle(policy, name).as_deref()));
        environment.insert(name.into(), file.into());
    }
    point_java(&folder.join(JAVA_STORE), environment);
    if !cfg!(target_os = "linux") {
        // Or Go would ask the system alone.
        let debug = environment.entry("GODEBUG".into()).or_default();
        debug.push(if debug.is_empty() { "" } else { "," });
        debug.push("x509sslcertoverrideplatform=1");
    }
    if cfg!(windows) {
        // Windows refuses a certificate whose issuer publishes no list of revocations.
        environment.entry("CARGO_HTTP_CHECK_REVOKE".into()).or_insert("false".into());
    }
    Ok(())
}

/// A store that the user chose stays, as it cannot be added to.
fn point_java(store: &Path, variables: &mut Variables) {
    const OPTIONS: &str = "JAVA_TOOL_OPTIONS";
    const STORE: &str = "-Djavax.net.ssl.trustStore=";
    let chosen = variables.get(OsStr::new(OPTIONS)).map(|it| it.to_string_lossy());
    // An enclosing run's store is no choice of the user's.
    if chosen.is_none_or(|it| !it.contains(STORE) || it.contains(FOLDER_PREFIX)) {
        // Java joins quoted pieces as a shell does, but has no escapes.
        let quoted = store.to_string_lossy().replace('\'', r#"'"'"'"#);
        append_words(variables, OPTIONS, &format!("{STORE}'{quoted}'"));
    }
}

/// The file that the user already has the tool of the variable `name` trust, besides the usual.
fn users_bundle(policy: &Policy, name: &str) -> Option<PathBuf> {
    let named = |name: &str| {
        let set = policy.environment.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        set.map(|(_, file)| policy.workspace.join(file))
    };
    let by_npm = || policy.npm_roots.clone().or_else(|| named("NODE_EXTRA_CA_CERTS"));
    let own = named(name).or_else(|| (name == NPM_ROOTS).then(by_npm)?);
    own.filter(|own| Some(own) != named(ROOTS).as_ref())
}

fn bundle_name(users_bundle: Option<&Path>) -> String {
    users_bundle.map_or_else(
        || SHARED_BUNDLE.to_owned(),
        |file| format!("{}.pem", &digest(file.as_os_str().as_encoded_bytes())[..8]),
    )
}

/// One run's files of roots. Dropping it removes them.
pub(crate) struct TrustFiles {
    cache: Dir,
    folder: String,
}

impl Drop for TrustFiles {
    fn drop(&mut self) {
        let _ = remove(&self.cache, self.folder.as_ref());
    }
}

/// Makes the run's authority and the files that name it, if the run has secrets.
pub(crate) fn furnish(description: &mut Description) -> Result<Option<(Interception, TrustFiles)>> {
    let policy = &description.policy;
    if policy.secrets.is_empty() {
        return Ok(None);
    }
    let roots_file = policy.environment.get(OsStr::new(ROOTS)).map(|it| policy.workspace.join(it));
    let roots = Roots::of_system().and_those_in(roots_file.as_deref());
    let interception = Interception::new(&policy.secrets, roots.clone())?;
    let tag = &digest(interception.certificate())[..16];
    let files = write(policy, tag, &roots.and(interception.certificate())).map_err(|error| {
        Error::system("write the certificates that the command is to trust", error)
    })?;
    Blank::Authority.fill(&mut description.environment, tag);
    Ok(Some((interception, files)))
}

fn write(policy: &Policy, tag: &str, roots: &Roots) -> io::Result<TrustFiles> {
    // Everything goes through this handle, which no link of an earlier command's can lead out of.
    let cache = Dir::open_ambient_dir(&policy.cache, ambient_authority())?;
    sweep(&cache);
    let files = TrustFiles { cache, folder: format!("{FOLDER_PREFIX}{tag}") };
    files.cache.create_dir(&files.folder)?;
    let folder = files.cache.open_dir(&files.folder)?;
    let create = |name: &str, content: Vec<u8>| {
        folder.open_with(name, OpenOptions::new().write(true).create_new(true))?.write_all(&content)
    };
    create(JAVA_STORE, roots.java_store())?;
    let sources = BUNDLES.map(|name| users_bundle(policy, name));
    let bundles: HashMap<_, _> =
        sources.iter().map(|it| (bundle_name(it.as_deref()), it)).collect();
    for (name, users) in bundles {
        create(&name, roots.clone().and_those_in(users.as_deref()).pem())?;
    }
    Ok(files)
}

fn sweep(cache: &Dir) {
    for entry in cache.entries().into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.into_std().elapsed().ok();
        if entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && age().is_some_and(|age| age > ABANDONED_AFTER)
        {
            let _ = remove(cache, entry.file_name().as_ref());
        }
    }
}
