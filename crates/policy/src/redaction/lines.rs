//! Formats with one setting to a line. Comments are left out, as one may be an old token.

use super::table::Format;
use super::values::{PLACEHOLDER, Redaction, is_secret_setting, unquoted};

pub(super) fn redact(text: &str, format: Format, redaction: &mut Redaction) -> String {
    let mut shown = String::with_capacity(text.len());
    let joined = text.replace("\r\n", "\n").replace('\r', "\n");
    let joined = if format == Format::Yaml { joined } else { joined.replace("\\\n", "") };
    let mut lines = joined.lines().peekable();
    while let Some(whole) = lines.next() {
        let (line, comment) = whole.split_at(comment_start(whole, format));
        let comment = comment.trim_start_matches(['#', ';', '!', ' ']);
        if redaction.text(comment).is_none() {
            redaction.note_secret();
        }
        if line.trim().is_empty() {
            continue;
        }
        let Some((name, start)) = split(line, format) else {
            shown.extend(redaction.text(line).map(|line| line + "\n"));
            continue;
        };
        let (head, value) = line.split_at(start);
        let (value, comma) =
            value.trim_end().split_at(value.trim_end().trim_end_matches(',').len());
        let is_below =
            |next: &&str| next.trim().is_empty() || indentation(next) > indentation(line);
        // In YAML the value may be on the lines below.
        let value_below =
            (format == Format::Yaml && value.is_empty() && is_secret_setting(name, "?"))
                .then(|| lines.peek().copied().filter(|next| is_below(next) && !next.contains(':')))
                .flatten();
        let Some(head) =
            redaction.text(&head[..head.len() - 1]).map(|name| name + &head[head.len() - 1..])
        else {
            continue;
        };
        let opens_group = format == Format::Yaml && ["{", "["].contains(&value.trim());
        let name = if opens_group { "" } else { name };
        match (redaction.setting(name, value_below.unwrap_or(value)), format) {
            (Some(_), _) if value_below.is_some() => shown.extend([&head, "\n"]),
            (Some(value), _) => shown.extend([&head, &value, comma, "\n"]),
            (None, Format::Properties) => shown.extend([&head, PLACEHOLDER, "\n"]),
            (None, Format::Yaml) => {
                shown.extend([&head, " \"\"", comma, "\n"]);
                while lines.next_if(is_below).is_some() {}
            }
            (None, _) => {}
        }
    }
    shown
}

/// The setting's name, and where its value starts: just after a one-byte separator.
fn split(line: &str, format: Format) -> Option<(&str, usize)> {
    let indent = indentation(line);
    let rest = &line[indent..];
    let length = match format {
        Format::Yaml => {
            let is_separator = |(at, _): &(usize, &str)| !rest[at + 1..].starts_with(|c| c != ' ');
            rest.match_indices(':')
                .find(is_separator)
                .filter(|(at, _)| !is_in_quotes(&rest[..*at]))?
                .0
        }
        Format::Words => rest.find([' ', '\t'])?,
        Format::Properties => rest.find(['=', ':']).or_else(|| rest.find([' ', '\t']))?,
        // An address on a line of its own continues a list.
        _ => rest.find('=').filter(|at| !rest[..*at].contains("://") && !rest.starts_with('['))?,
    };
    let name = unquoted(&rest[..length]);
    // npm puts a registry before the name, and Yarn names a group for its registry.
    let name = if format == Format::Yaml { name } else { name.rsplit(':').next()? };
    Some((if name.contains('/') { "" } else { name }, indent + length + 1))
}

fn comment_start(line: &str, format: Format) -> usize {
    let marks: &[char] = match format {
        Format::Ini => &['#', ';'],
        Format::Properties => &['#', '!'],
        _ => &['#'],
    };
    let starts_comment = |at: &usize| {
        let before = &line[..*at];
        before.trim().is_empty()
            || (format != Format::Properties
                && before.ends_with([' ', '\t'])
                && !is_in_quotes(before))
    };
    line.match_indices(marks).map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())
}

fn is_in_quotes(before: &str) -> bool {
    (before.matches('"').count() - before.matches("\\\"").count()) % 2 == 1
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
