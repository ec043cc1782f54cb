//! Sizes as users write them.

use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{Error, Result};

/// Reads a size: a positive number of bytes, or one ending in `K`, `M`, `G` or `T`, in either case
/// and with or without `B` or `iB`. Each unit is 1024 times the last.
pub fn parse_size(text: &str) -> Result<u64> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = match &*text.trim()[number.len()..].to_ascii_lowercase() {
        "" | "b" => 1_u64,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        "t" | "tb" | "tib" => 1 << 40,
        _ => 0,
    };
    let bytes = number.trim().parse().map_or(0.0, |number: f64| number * unit as f64);
    (1.0..=(1_u64 << 50) as f64).contains(&bytes).then_some(bytes as u64).ok_or_else(|| {
        Error::settings(
            format!("{text:?} is not a size"),
            "give a number above zero and a unit, such as 500M or 2G, of at most 1024T",
        )
    })
}

pub(super) fn size<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Option<u64>, D::Error> {
    parse_size(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

#[test]
fn reads_sizes() {
    for (text, bytes) in [("7", 7), ("2k", 2048), ("1.5 MiB", 3 << 19), (" 2GB ", 2 << 30)] {
        assert_eq!(parse_size(text), Ok(bytes), "{text}");
    }
    for text in ["", "0", "-1M", "M", "5x", "inf", "1e30G", "NaN", "1G5M"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
}
