//! Formats that nest, and so need parsing.

use std::ops::Range;

use xmlparser::{ElementEnd, Token, Tokenizer};

use super::values::{PLACEHOLDER, Redaction};

/// Every value inside these is a secret, whatever its name.
const SECRET_GROUPS: [&str; 2] = ["httpHeaders", "apikeys"];

/// `text` with a placeholder for each secret, and no comments. It ends where it stops being XML.
pub(super) fn xml(text: &str, redaction: &mut Redaction) -> String {
    let (mut shown, mut copied, mut parsed) = (String::new(), 0, 0);
    let mut replace = |range: Range<usize>, with: Option<String>| {
        shown.extend([&text[copied..range.start], with.as_deref().unwrap_or(PLACEHOLDER)]);
        copied = range.end;
    };
    let mut open: Vec<&str> = Vec::new();
    // Where a setting's name is data: NuGet's `<add key="…" value="…"/>`, in either order.
    let mut attributes = Vec::new();
    for token in Tokenizer::from(text) {
        let Ok(token) = token else {
            redaction.note_secret();
            break;
        };
        let is_in_secret_group = open.iter().any(|name| SECRET_GROUPS.contains(name));
        match token {
            // The copy is in UTF-8, whatever this says.
            Token::Declaration { span, .. } => replace(span.range(), Some(String::new())),
            Token::Comment { text, span } => {
                // Maven's sample file is mostly comments, with passwords that are no secret.
                text.split(['<', '>']).for_each(|piece| drop(redaction.text(piece)));
                if text.contains("</password>") || text.contains("Password\"") {
                    redaction.note_secret();
                }
                replace(span.range(), Some(String::new()));
            }
            Token::ElementStart { local, .. } => open.push(local.as_str()),
            Token::Attribute { local, value, .. } => attributes.push((local.as_str(), value)),
            Token::ElementEnd { end, .. } => {
                let key =
                    attributes.iter().find(|(name, _)| *name == "key").map(|(_, key)| key.as_str());
                for (name, value) in attributes.drain(..) {
                    let name = match name {
                        "value" if is_in_secret_group => "secret",
                        "value" => {
                            key.filter(|_| !open.contains(&"packageSources")).unwrap_or(name)
                        }
                        "key" => "",
                        name => name,
                    };
                    replace(value.range(), redaction.setting(name, &value));
                }
                if end != ElementEnd::Open {
                    open.pop();
                }
            }
            Token::Text { text } | Token::Cdata { text, .. } if !text.trim().is_empty() => {
                let name = match open.last().copied().unwrap_or_default() {
                    "value" if is_in_secret_group => "secret",
                    name => name,
                };
                replace(text.range(), redaction.setting(name, &text));
            }
            _ => {}
        }
        if attributes.is_empty() {
            parsed = token.span().end();
        }
    }
    shown + text.get(copied..parsed).unwrap_or_default()
}

/// `text` without its secrets and comments, or `None` if it is not TOML.
pub(super) fn toml(text: &str, redaction: &mut Redaction) -> Option<String> {
    let mut table: toml::Table = text.parse().ok()?;
    table.retain(|name, value| keeps(name, value, redaction));
    toml::to_string(&table).ok()
}

fn keeps(name: &str, value: &mut toml::Value, redaction: &mut Redaction) -> bool {
    match value {
        toml::Value::String(text) => {
            return redaction.setting(name, text).map(|shown| *text = shown).is_some();
        }
        toml::Value::Array(items) => items.retain_mut(|item| keeps(name, item, redaction)),
        toml::Value::Table(table) => table.retain(|name, value| keeps(name, value, redaction)),
        _ => {}
    }
    true
}
