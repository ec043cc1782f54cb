//! Standing in for a command towards the shell and the terminal that started this process.

pub(crate) mod ask;
#[cfg(windows)]
mod win32;

use std::sync::Arc;

use hedgerow_backend::Tree;

use self::ask::Asker;

/// While it lasts, this process's signals go to the command.
pub(crate) struct Foreground {
    #[cfg(unix)]
    signals: hedgerow_unix::Signals,
}

impl Foreground {
    /// Holds signals back, until there is a command to take them.
    pub(crate) fn begin() -> Self {
        #[cfg(windows)]
        hedgerow_windows::leave_interrupts_to_the_command();
        Self {
            #[cfg(unix)]
            signals: hedgerow_unix::Signals::catch(),
        }
    }

    #[cfg_attr(windows, expect(unused_variables, reason = "the console reaches the command"))]
    pub(crate) fn hand_to(&mut self, tree: &Arc<dyn Tree>) {
        #[cfg(unix)]
        {
            self.signals.forward_to(Arc::clone(tree));
            hedgerow_unix::raise_descriptor_limit();
        }
    }
}

/// Puts the terminal back, once the command has ended. Signals act on this process again after.
#[cfg_attr(windows, expect(unused_variables, reason = "a question there may outlast the run"))]
pub(crate) fn finish(asker: Option<Arc<Asker>>, foreground: Option<Foreground>) {
    #[cfg(unix)]
    {
        asker.iter().for_each(|asker| asker.finish());
        if foreground.is_some() {
            hedgerow_unix::reclaim_terminal();
        }
    }
}
