//! Declaring a key once: its type says how layers merge, and its rule says when it needs trust.

use std::collections::BTreeMap;

/// Declares a table of settings. Each key is followed by `=>` and a function that, given the value
/// from the earlier layers, takes out what would allow more.
macro_rules! table {
    ($(#[$meta:meta])* $name:ident { $($(#[$key_meta:meta])* $key:ident: $type:ty => $trust:expr,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$key_meta])* pub $key: $type,)*
        }

        impl $name {
            /// Takes out whatever would allow more than `before` does, and names it.
            pub(crate) fn remove_widening(&mut self, before: &Self) -> Vec<String> {
                use $crate::settings::keys::Removed as _;
                [$($trust(&mut self.$key, &before.$key).under(stringify!($key)),)*].concat()
            }
        }

        impl $crate::settings::keys::Merge for $name {
            fn merge(&mut self, later: &Self) {
                $($crate::settings::keys::Merge::merge(&mut self.$key, &later.$key);)*
            }
        }
    };
}
pub(crate) use table;

/// How a value takes in that of a later layer.
pub(crate) trait Merge {
    /// By default not at all: a list is read layer by layer, as each entry has its origin.
    fn merge(&mut self, _later: &Self) {}
}

impl<T: Clone> Merge for Option<T> {
    fn merge(&mut self, later: &Self) {
        *self = later.clone().or(self.take());
    }
}

impl<T> Merge for Vec<T> {}
impl<K, V> Merge for BTreeMap<K, V> {}

/// What a key's rule took out: its value, or some keys of its table.
pub(crate) trait Removed {
    fn under(self, key: &str) -> Vec<String>;
}

impl Removed for bool {
    fn under(self, key: &str) -> Vec<String> {
        self.then(|| key.to_owned()).into_iter().collect()
    }
}

impl Removed for Vec<String> {
    fn under(self, key: &str) -> Vec<String> {
        self.iter().map(|inner| format!("{key}.{inner}")).collect()
    }
}

pub(super) fn needs_no_trust<T>(_: &mut T, _: &T) -> bool {
    false
}

pub(super) fn needs_trust<T: Default + IntoIterator>(list: &mut T, _: &T) -> bool {
    std::mem::take(list).into_iter().next().is_some()
}

pub(super) fn needs_trust_to_raise<T: Copy + Ord + Default>(
    new: &mut Option<T>,
    old: &Option<T>,
) -> bool {
    new.take_if(|new| *new > old.unwrap_or_default()).is_some()
}

pub(super) fn needs_trust_to_lower<T: Copy + Ord + Default>(
    new: &mut Option<T>,
    old: &Option<T>,
) -> bool {
    new.take_if(|new| *new < old.unwrap_or_default()).is_some()
}

pub(super) fn needs_trust_to_change<T: Copy + Eq + Default>(
    new: &mut Option<T>,
    old: &Option<T>,
) -> bool {
    new.take_if(|new| *new != old.unwrap_or_default()).is_some()
}

/// For a limit that is endless until it is set.
pub(crate) fn needs_trust_to_lengthen<T: Copy + Ord>(new: &mut Option<T>, old: &Option<T>) -> bool {
    new.take_if(|new| old.is_some_and(|old| *new > old)).is_some()
}
