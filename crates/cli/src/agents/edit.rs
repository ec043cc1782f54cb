//! One file that `init` changes, and how.

use std::path::{Path, PathBuf};

use hedgerow::settings::read_settings_text;
use hedgerow::text::decode;
use hedgerow::{Error, Result};

use crate::agents::json_file::{JsonFile, Syntax};
use crate::agents::undo::Undo;
use crate::user_file;

/// What a difference shows for an executable.
const PROGRAM: &str = "(a copy of Hedgerow's executable)\n";

type Rewrite = Box<dyn Fn(&str) -> Result<String>>;

pub(crate) struct Edit {
    pub(crate) path: PathBuf,
    content: Content,
    is_executable: bool,
}

enum Content {
    Text { add: Rewrite, remove: Rewrite },
    CopyOfHedgerow,
}

/// A change that has been worked out, and not yet made.
pub(crate) struct Change {
    pub(crate) old: String,
    /// `None` deletes the file.
    pub(crate) new: Option<Vec<u8>>,
}

impl Change {
    pub(crate) fn new_text(&self) -> String {
        decode(self.new.as_deref().unwrap_or_default()).unwrap_or_else(|| PROGRAM.to_owned())
    }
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
        let content = Content::Text { add: Box::new(add), remove: Box::new(remove) };
        Self { path, content, is_executable: false }
    }

    /// Changes to some values in a JSON file.
    pub(crate) fn json(
        path: PathBuf,
        syntax: Syntax,
        add: impl Fn(&JsonFile) -> Result<()> + 'static,
        remove: impl Fn(&JsonFile) -> Result<()> + 'static,
    ) -> Self {
        let (add, remove) = (in_json(&path, syntax, add), in_json(&path, syntax, remove));
        Self { path, content: Content::Text { add, remove }, is_executable: false }
    }

    /// A file that is Hedgerow's alone.
    pub(crate) fn whole(path: PathBuf, content: String) -> Self {
        Self::text(path, move |_| Ok(content.clone()), |_| Ok(String::new()))
    }

    pub(crate) fn copy_of_hedgerow(path: PathBuf) -> Self {
        Self { path, content: Content::CopyOfHedgerow, is_executable: true }
    }

    pub(crate) fn executable(self) -> Self {
        Self { is_executable: true, ..self }
    }

    /// What `init` would change, if anything.
    pub(crate) fn adding(&self) -> Result<Option<Change>> {
        let Content::Text { add, .. } = &self.content else {
            let new = std::env::current_exe().and_then(std::fs::read);
            let new =
                new.map_err(|error| Error::system("read Hedgerow's own executable", error))?;
            return Ok((new != self.bytes()).then(|| Change { old: String::new(), new: Some(new) }));
        };
        let old = read_settings_text(&self.path)?.unwrap_or_default();
        let new = add(&old)?;
        let lacks_mode = self.is_executable && !user_file::is_executable(&self.path);
        Ok((new != old || lacks_mode).then(|| Change { old, new: Some(self.encoded(&new)) }))
    }

    /// What `init --remove` would change, if anything.
    pub(crate) fn removing(&self) -> Result<Option<Change>> {
        let Content::Text { remove, .. } = &self.content else {
            return Ok(self.path.exists().then(|| Change { old: PROGRAM.to_owned(), new: None }));
        };
        let Some(old) = read_settings_text(&self.path)? else { return Ok(None) };
        if let Some(original) = Undo::of(&self.path)?.original(&self.bytes()) {
            return Ok(Some(Change { old, new: original }));
        }
        let new = remove(&old)?;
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

#[test]
fn a_copy_of_the_executable_is_made_once_and_taken_away() {
    let folder = tempfile::tempdir().unwrap();
    let edit = Edit::copy_of_hedgerow(folder.path().join("pwsh.exe"));
    assert!(edit.removing().unwrap().is_none());
    let change = edit.adding().unwrap().unwrap();
    assert_eq!(change.new_text(), PROGRAM);
    std::fs::write(&edit.path, change.new.unwrap()).unwrap();
    assert!(edit.adding().unwrap().is_none());
    assert!(edit.removing().unwrap().unwrap().new.is_none());
}
