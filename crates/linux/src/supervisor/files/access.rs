//! Answering `access(W_OK)` by the policy, of which the kernel's answer knows nothing.

use hedgerow_policy::Use;
use rustix::io::{Errno, Result};

use super::open::is_multiplexer;
use crate::supervisor::call::Call;
use crate::supervisor::handles::Object;
use crate::supervisor::operation::Named;
use crate::supervisor::reply::Reply;

impl Call<'_> {
    /// Asking is not trying, so a refusal is not reported. All other answers are the kernel's.
    pub(crate) fn ask_about_writing(&self, at: Named, flags: i32) -> Result<Reply> {
        match self.object(at, flags) {
            Ok(object) if !self.would_let_write(&object) => {
                self.may_write(&object.file).and(Err(Errno::ACCESS))
            }
            _ => Ok(Reply::Continue),
        }
    }

    fn would_let_write(&self, Object { facts, location, .. }: &Object) -> bool {
        let is_opened_anyway = location.path().is_some_and(|path| {
            (path.starts_with("/proc") && self.is_process_setting(path)) || is_multiplexer(path)
        });
        // Connecting has its own rules, and a refused try gets a remedy.
        let is_socket = facts.kind.is_socket() && self.allows(Use::Read, location);
        is_opened_anyway || is_socket || self.lets_write(location, facts)
    }
}
