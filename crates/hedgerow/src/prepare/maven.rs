//! Giving Maven a proxy that wants a password, which it takes only from a settings file.
//!
//! The file stands in for the installation's settings, so that the user's own still apply. Maven
//! expands no variable in a port, so each run has a file of its own.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hedgerow_backend::{Blank, Description, append_words};
use hedgerow_policy::{Access, Result, real_path, same_variable};

use super::scratch::write_if_changed;

const ARGUMENTS: &str = "MAVEN_ARGS";
const OPTION: &str = "--global-settings";
const FILE_PREFIX: &str = "hedgerow-maven-";
const PORT: &str = Blank::ProxyPort.mark();
const LARGEST_FILE: u64 = 1 << 20;

/// Below the folder of an installation, the second for Homebrew's.
const INSTALLED: [&str; 2] = ["conf/settings.xml", "libexec/conf/settings.xml"];

/// What Maven is shipped with, for a wrapper that brings its own.
const AS_SHIPPED: &str = "<settings><mirrors><mirror><id>maven-default-http-blocker</id>\
    <mirrorOf>external:http:*</mirrorOf><url>http://0.0.0.0/</url><blocked>true</blocked>\
    </mirror></mirrors></settings>";

/// One run's file, from when its proxy has a port. Dropping it removes the file.
pub(crate) struct MavenSettings {
    cache: PathBuf,
    text: String,
    written: OnceLock<PathBuf>,
}

/// Names the file in Maven's arguments. Java's options must hold the proxy's user and password.
pub(super) fn point(description: &mut Description) {
    let file = file_for(&description.policy.cache, PORT);
    let word = match file.to_str() {
        Some(file) if !file.contains(char::is_whitespace) => file.to_owned(),
        Some(file) if cfg!(windows) => format!("\"{file}\""),
        // Maven's shell script would split it.
        _ => return,
    };
    if settings(description).is_some() && !chooses_own_settings(description) {
        append_words(&mut description.environment, ARGUMENTS, &format!("{OPTION} {word}"));
    }
}

impl MavenSettings {
    /// `None` unless [`point`] has named a file.
    pub(crate) fn of(description: &Description) -> Option<Self> {
        let arguments = description.environment.get(OsStr::new(ARGUMENTS))?;
        let text = arguments.to_string_lossy().contains(PORT).then(|| settings(description))??;
        Some(Self { cache: description.policy.cache.clone(), text, written: OnceLock::new() })
    }

    pub(crate) fn write(&self, port: u16) -> Result<()> {
        let port = port.to_string();
        let file = self.written.get_or_init(|| file_for(&self.cache, &port));
        write_if_changed(file, self.text.replace(PORT, &port).as_bytes())
    }
}

impl Drop for MavenSettings {
    fn drop(&mut self) {
        // One that stays is written anew by the next run that gets its port.
        self.written.get().into_iter().for_each(|file| _ = fs::remove_file(file));
    }
}

fn file_for(cache: &Path, port: &str) -> PathBuf {
    cache.join(format!("{FILE_PREFIX}{port}.xml"))
}

/// Of two such options Maven would obey the first, which is this module's.
fn chooses_own_settings(description: &Description) -> bool {
    let project = read(description, &description.policy.workspace.join(".mvn/maven.config"));
    let given = description.arguments.iter().chain(variable(description, ARGUMENTS));
    let mut texts = given.map(|text| text.to_string_lossy().into_owned()).chain(project);
    texts.any(|text| {
        text.split([' ', '\t', '\r', '\n', '=']).any(|it| ["-gs", OPTION].contains(&it))
    })
}

/// The file's text, with a blank for the port. `None` without Maven, or if its own settings
/// cannot be carried over.
fn settings(description: &Description) -> Option<String> {
    let search = variable(description, "PATH").cloned().unwrap_or_default();
    let program = std::env::split_paths(&search).map(|it| it.join("mvn")).find(|it| it.is_file());
    if program.is_none() && !description.policy.workspace.join("mvnw").exists() {
        return None;
    }
    let beside = program.and_then(|program| Some(real_path(&program).parent()?.parent()?.into()));
    let homes = beside.into_iter().chain(variable(description, "MAVEN_HOME").map(PathBuf::from));
    let mut files = homes.flat_map(|home: PathBuf| INSTALLED.map(|file| home.join(file)));
    match files.find(|file| file.exists()) {
        // A command could turn it into a link to a hidden file, just as that is read.
        Some(file) if description.policy.paths.access(&real_path(&file)) == Access::Write => None,
        Some(file) => with_proxy(&read(description, &file)?),
        None => with_proxy(AS_SHIPPED),
    }
}

fn variable<'a>(description: &'a Description, name: &str) -> Option<&'a OsString> {
    let mut variables = description.environment.iter();
    variables.find(|(other, _)| same_variable(other, name.as_ref())).map(|(_, value)| value)
}

/// Only what the command could read itself may be copied for it.
fn read(Description { policy, .. }: &Description, file: &Path) -> Option<String> {
    let file = real_path(file);
    let is_shown = policy.paths.access(&file) != Access::Hidden
        && policy.redacted_files.iter().all(|redacted| redacted.original != file);
    let is_plain = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE);
    (is_shown && is_plain).then(|| fs::read_to_string(file).ok())?
}

/// `settings` with the run's proxy in place of any others, which a command cannot reach.
fn with_proxy(settings: &str) -> Option<String> {
    let settings = without(&without(settings, "<!--", "-->")?, "<proxies>", "</proxies>")?;
    let settings = settings.replace("<proxies/>", "").replace("<proxies />", "");
    let (start, _) = settings.rsplit_once("</settings>")?;
    Some(format!(
        "{start}<proxies><proxy><id>hedgerow</id><host>127.0.0.1</host><port>{PORT}</port>\
         <username>${{http.proxyUser}}</username><password>${{http.proxyPassword}}</password>\
         <nonProxyHosts>${{http.nonProxyHosts}}</nonProxyHosts></proxy></proxies></settings>\n"
    ))
}

/// `text` less each stretch from `opening` to `closing`. `None` if one is left open.
fn without(mut text: &str, opening: &str, closing: &str) -> Option<String> {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once(opening) {
        kept.push_str(before);
        text = rest.split_once(closing)?.1;
    }
    Some(kept + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const INSTALLATIONS: &str = "\u{feff}<settings>\r\n<!-- <proxies> -->\
        <proxies><proxy><host>proxy.example.com</host></proxy></proxies>\
        <localRepository>kept</localRepository></settings>\r\n";

    /// A run in a workspace of `top`, which also holds an installation of Maven.
    fn run_in(top: &Path, hides: bool) -> Description {
        for (file, text) in [("bin/mvn", ""), ("conf/settings.xml", INSTALLATIONS), ("work/f", "")]
        {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), text).unwrap();
        }
        let mut builder = crate::Policy::builder(top.join("work"));
        if hides {
            builder.hide(top.join("conf"));
        }
        let mut policy = (*builder.build().unwrap().resolved).clone();
        policy.cache = top.into();
        policy.environment = [("PATH".into(), top.join("bin").into())].into();
        Description::new(policy)
    }

    #[test]
    fn the_installations_settings_get_the_runs_proxy_while_it_lasts() {
        let top = tempfile::tempdir().unwrap();
        let mut run = run_in(top.path(), false);
        point(&mut run);
        let settings = MavenSettings::of(&run).unwrap();
        settings.write(7001).unwrap();
        Blank::ProxyPort.fill(&mut run.environment, 7001);
        let arguments = variable(&run, ARGUMENTS).unwrap().to_str().unwrap();
        let file = arguments.strip_prefix("--global-settings ").unwrap().trim_matches('"');
        let text = fs::read_to_string(file).unwrap();
        assert!(text.contains("<port>7001</port>") && text.contains(">kept<"), "{text}");
        assert!(text.matches("<proxies>").count() == 1 && !text.contains("example"), "{text}");
        drop(settings);
        assert!(!Path::new(file).exists());
    }

    #[test]
    fn hidden_settings_and_the_users_choice_are_left_alone() {
        let top = tempfile::tempdir().unwrap();
        let mut chosen = run_in(top.path(), false);
        chosen.arguments = vec!["-c".into(), "mvn -gs mine.xml test".into()];
        for mut run in [chosen, run_in(top.path(), true)] {
            point(&mut run);
            assert_eq!(variable(&run, ARGUMENTS), None);
        }
    }

    #[test]
    fn broken_settings_are_not_replaced() {
        for text in ["", "<settings><!-- </settings>", "<settings><proxies></settings>"] {
            assert_eq!(with_proxy(text), None, "{text}");
        }
    }
}
