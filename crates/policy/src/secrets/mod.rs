//! Credentials that a command can use but not see. It gets a placeholder, which the proxy exchanges.

mod npmrc;
mod program;
pub(crate) mod requests;
pub(crate) mod resolve;

use std::ffi::OsStr;
use std::fmt;

use self::program::Program;
use self::requests::RequestRule;
use crate::text::digest;
use crate::{Error, HostRule, Result, Target};

/// Anything shorter would turn up in downloads by chance, and be blanked out there.
const SHORTEST_VALUE: usize = 8;
const LONGEST_VALUE: usize = 16 << 10;
const HTTPS_PORT: u16 = 443;

/// One credential, and where it may go.
#[derive(Clone)]
pub struct Secret {
    /// What the settings call it.
    pub name: String,
    /// What a command has in its place. It is the same in every run, so it may be saved in files.
    pub placeholder: String,
    /// The hosts that get it.
    pub hosts: Vec<HostRule>,
    /// The requests that may carry it, unless all may.
    pub allow: Option<Vec<RequestRule>>,
    /// Where the value comes from, in words.
    pub source: String,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Known(String),
    PrintedBy(Program),
}

impl Secret {
    /// A secret for `hosts` whose value is `text`, less the white space around it.
    pub fn new(name: &str, text: &str, hosts: Vec<HostRule>) -> Result<Self> {
        Ok(Self::with(name, Value::Known(checked(text)?), hosts))
    }

    fn with(name: &str, value: Value, hosts: Vec<HostRule>) -> Self {
        let (name, placeholder) = (name.to_owned(), placeholder(name));
        Self { name, placeholder, hosts, allow: None, source: String::new(), value }
    }

    /// The real value. If a program prints it, each call runs that program.
    pub fn value(&self) -> Result<String> {
        match &self.value {
            Value::Known(value) => Ok(value.clone()),
            Value::PrintedBy(program) => checked(&program.output()?),
        }
    }

    /// Whether it goes to `target`. A host with no port gets it on that of HTTPS.
    pub fn goes_to(&self, target: &Target) -> bool {
        let is_for = |rule: &HostRule| rule.port().unwrap_or(HTTPS_PORT) == target.port;
        self.hosts.iter().any(|rule| is_for(rule) && target.is_covered_by(rule))
    }

    /// Whether `text` holds the value, as far as that is known without running a program.
    pub fn is_in(&self, text: &OsStr) -> bool {
        matches!(&self.value, Value::Known(value) if text.to_string_lossy().contains(value))
    }

    /// Puts the placeholder wherever `variables` hold the value.
    pub fn conceal(&self, variables: &mut crate::Variables) {
        let Value::Known(value) = &self.value else { return };
        for text in variables.values_mut().filter(|text| self.is_in(text)) {
            *text = text.to_string_lossy().replace(value, &self.placeholder).into();
        }
    }
}

// By hand, to leave the value out.
impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Secret");
        fields.field("name", &self.name).field("hosts", &self.hosts).finish_non_exhaustive()
    }
}

/// Of one length, so that none starts another, and of characters that no format escapes.
fn placeholder(name: &str) -> String {
    format!("hedgerow_placeholder_{}", &digest(name.as_bytes())[..19])
}

/// No error quotes `text`.
fn checked(text: &str) -> Result<String> {
    let value = text.trim();
    let wrong = |cause, remedy| Err(Error::settings(cause, remedy));
    if value.is_empty() {
        wrong("the value is empty", "store the token there")
    } else if value.len() > LONGEST_VALUE {
        wrong("the value is longer than 16 KiB", "store the token alone there")
    } else if value.contains(char::is_control) {
        wrong("the value has several lines or a control character", "store the token alone there")
    } else if value.len() < SHORTEST_VALUE {
        wrong(
            "the value has fewer than 8 characters, too few to tell it from other text in replies",
            "use a longer one",
        )
    } else {
        Ok(value.to_owned())
    }
}
