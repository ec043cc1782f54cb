//! One file that `init` changes, and how.

use std::path::{Path, PathBuf};

use hedgerow::Result;
use hedgerow::settings::read_settings_text;

use crate::agents::json_file::{JsonFile, Syntax};
use crate::agents::undo::Undo;
use crate::user_file;

type Rewrite = Box<dyn Fn(&str) -> Result<String>>;

pub(crate) struct Edit {
    pub(crate) path: PathBuf,
    add: Rewrite,
    remove: Rewrite,
    is_executable: bool,
}

/// A change that has been worked out, and not yet made.
pub(crate) struct Change {
    pub(crate) old: String,
    /// `None` deletes the file.
    pub(crate) new: Option<Vec<u8>>,
}

impl Edit {
    /// `add` and `remove` get the file's text, which is empty if there is no file, and return it
    /// unchanged if they have nothing to do. `remove` serves only where the file has changed
    /// since `init`: otherwise the very bytes come back. If it leaves no text, the file goes.
    pub(crate) fn text(
        path: PathBuf,
        add: impl Fn(&str) -> Result<String> + 'static,
        remove: impl Fn(&str) -> Result<String> + 'static,
    ) -> Self {
        Self { path, add: Box::new(add), remove: Box::new(remove), is_executable: false }
    }

    /// Changes to some values in a JSON file.
    pub(crate) fn json(
        path: PathBuf,
        syntax: Syntax,
        add: impl Fn(&JsonFile) -> Result<()> + 'static,
        remove: impl Fn(&JsonFile) -> Result<()> + 'static,
    ) -> Self {
        let (add, remove) = (in_json(&path, syntax, add), in_json(&path, syntax, remove));
        Self { path, add, remove, is_executable: false }
    }

    /// A file that is Hedgerow's alone.
    pub(crate) fn whole(path: PathBuf, content: String) -> Self {
        Self::text(path, move |_| Ok(content.clone()), |_| Ok(String::new()))
    }

    pub(crate) fn executable(self) -> Self {
        Self { is_executable: true, ..self }
    }

    /// What `init` would change, if anything.
    pub(crate) fn adding(&self) -> Result<Option<Change>> {
        let old = read_settings_text(&self.path)?.unwrap_or_default();
        let new = (self.add)(&old)?;
        let lacks_mode = self.is_executable && !user_file::is_executable(&self.path);
        Ok((new != old || lacks_mode).then(|| Change { old, new: Some(self.encoded(&new)) }))
    }

    /// What `init --remove` would change, if anything.
    pub(crate) fn removing(&self) -> Result<Option<Change>> {
        let Some(old) = read_settings_text(&self.path)? else { return Ok(None) };
        if let Some(original) = Undo::of(&self.path)?.original(&self.bytes()) {
            return Ok(Some(Change { old, new: original }));
        }
        let new = (self.remove)(&old)?;
        Ok((new != old).then(|| Change { old, new: (!new.is_empty()).then(|| self.encoded(&new)) }))
    }

    /// Makes the change that [`Self::adding`] gave.
    pub(crate) fn add(&self, change: &Change) -> Result<()> {
        let new = change.new.as_deref().unwrap_or_default();
        // Over an earlier `init`, what must come back is the file before that one.
        let original = match self.removing()? {
            Some(earlier) => earlier.new,
            None => std::fs::read(&self.path).ok(),
        };
        Undo::of(&self.path)?.record(original.as_deref(), new)?;
        user_file::replace_bytes(&self.path, new)?;
        if self.is_executable { user_file::make_executable(&self.path) } else { Ok(()) }
    }

    /// Makes the change that [`Self::removing`] gave.
    pub(crate) fn remove(&self, change: &Change) -> Result<()> {
        match &change.new {
            Some(content) => user_file::replace_bytes(&self.path, content)?,
            None => user_file::delete(&self.path)?,
        }
        Undo::of(&self.path).map(Undo::finish)
    }

    fn bytes(&self) -> Vec<u8> {
        std::fs::read(&self.path).unwrap_or_default()
    }

    fn encoded(&self, text: &str) -> Vec<u8> {
        user_file::encoded_like(&self.bytes(), text)
    }
}

fn in_json(
    path: &Path,
    syntax: Syntax,
    change: impl Fn(&JsonFile) -> Result<()> + 'static,
) -> Rewrite {
    let path = path.to_owned();
    Box::new(move |text| {
        let file = JsonFile::parse(text, &path, syntax)?;
        change(&file).map(|()| file.to_string())
    })
}
