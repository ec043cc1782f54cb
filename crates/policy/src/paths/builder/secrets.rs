//! The files that secrets come from.

use super::RuleBuilder;
use super::roots::planted;
use crate::{Access, Reason, Result, SecretSource};

impl RuleBuilder<'_> {
    /// Comes last, so that no `read` can undo it.
    pub(super) fn hide_secrets_files(&mut self) -> Result<()> {
        for layer in &self.layers.list {
            for secret in layer.settings.secrets.values() {
                let Some(SecretSource::File(as_written)) = &secret.from else { continue };
                let path = self.follow_written(layer, as_written);
                let path = path.map_err(|error| error.within(&layer.origin))?;
                if self.may_be_planted(&path) {
                    return Err(planted(&path, layer));
                }
                self.guard(&path, Access::Hidden, Reason::Credentials, &layer.origin)?;
            }
        }
        Ok(())
    }
}
