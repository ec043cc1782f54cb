//! Which paths of a cache a project's lock file needs.
//!
//! The text is the command's to write. It only chooses among what the table would mirror anyway.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub(super) fn npm(text: &str) -> Vec<String> {
    let path = |word: &str| {
        let hash = STANDARD.decode(word.strip_prefix("sha512-")?).ok()?;
        let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
        let parts = [hex.get(..2)?, hex.get(2..4)?, hex.get(4..)?];
        Some(format!("_cacache/content-v2/sha512/{}", parts.join("/")))
    };
    text.split(['"', ' ']).filter_map(path).collect()
}

pub(super) fn yarn(text: &str) -> Vec<String> {
    let path = |resolution: &str| {
        let (name, version) = resolution.split_once("@npm:")?;
        Some(format!("cache/{}-npm-{version}-*", name.replace('/', "-")))
    };
    values(text, "resolution: ").filter_map(path).collect()
}

pub(super) fn yarn_classic(text: &str) -> Vec<String> {
    let path = |entry: &str| {
        let first = entry.lines().find(|line| !line.is_empty() && !line.starts_with('#'))?;
        let (name, _) = first.split(',').next()?.trim_start_matches('"').rsplit_once('@')?;
        let version = values(entry, "version ").next()?;
        Some(format!("v6/npm-{}-{version}-*", name.replace('/', "-")))
    };
    text.replace('\r', "").split("\n\n").filter_map(path).collect()
}

pub(super) fn bun(text: &str) -> Vec<String> {
    let path = |line: &str| Some(format!("{}@@*", line.split_once(": [\"")?.1.split('"').next()?));
    text.lines().filter_map(path).collect()
}

pub(super) fn cargo(text: &str) -> Vec<String> {
    let paths = |package: &str| {
        let value = |key| values(package, key).next();
        let (name, version, source) =
            (value("name = ")?, value("version = ")?, value("source = ")?);
        if let Some(address) = source.strip_prefix("git+") {
            let address = address.split(['?', '#']).next()?.trim_end_matches('/');
            let name = address.rsplit('/').next()?.trim_end_matches(".git").to_lowercase();
            return Some(["db", "checkouts"].map(|kind| format!("git/{kind}/{name}-*")));
        }
        let lower = name.to_lowercase();
        let shelf = match lower.len() {
            length @ (1 | 2) => length.to_string(),
            3 => format!("3/{}", lower.get(..1)?),
            _ => format!("{}/{}", lower.get(..2)?, lower.get(2..4)?),
        };
        let index = format!("registry/index/*/.cache/{shelf}/{lower}");
        Some([index, format!("registry/cache/*/{name}-{version}.crate")])
    };
    text.split("[[package]]").filter_map(paths).flatten().collect()
}

pub(super) fn uv(text: &str) -> Vec<String> {
    let paths = |name| {
        let shelves = ["pypi", "index/*"].into_iter();
        shelves.flat_map(move |shelf| {
            let kinds = [("wheels", ""), ("sdists", ""), ("simple", ".rkyv")];
            kinds.map(|(kind, ending)| format!("{kind}-v*/{shelf}/{name}{ending}"))
        })
    };
    values(text, "name = ").flat_map(paths).collect()
}

pub(super) fn go(text: &str) -> Vec<String> {
    let path = |line: &str| {
        let mut escaped = String::new();
        for letter in line.chars() {
            escaped.extend(letter.is_ascii_uppercase().then_some('!'));
            escaped.push(letter.to_ascii_lowercase());
        }
        let mut words = escaped.split_whitespace();
        let (module, version) = (words.next()?, words.next()?.trim_end_matches("/go.mod"));
        Some(format!("cache/download/{module}/@v/{version}.*"))
    };
    text.lines().filter_map(path).collect()
}

/// What follows `key` on the lines that start with it, without quotes.
fn values<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| Some(line.trim().strip_prefix(key)?.trim_matches('"')))
}
