//! A launch description, with the streams and listeners of one run.

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use hedgerow_policy::history::Notice;
use hedgerow_policy::{Ask, Change, DenialLog, Error, Result, Variables};
use hedgerow_proxy::Proxy;

use crate::budget::Meter;
use crate::{Blank, Description};

type OnNotices = Arc<dyn Fn(&[Notice]) + Send + Sync>;
type OnListening = Box<dyn Fn(u16) -> Result<()> + Send + Sync>;
/// Chooses a description's shadows again, and gives the listed folders stand-ins instead.
pub type Rearrange = Box<dyn Fn(&mut Description, &[PathBuf]) -> Result<()> + Send + Sync>;

/// One command to confine. The policy's temp and cache folders exist by now.
pub struct Request {
    /// What to run, and under which limits.
    pub description: Description,
    /// Standard input, output and error; `None` inherits the caller's.
    pub streams: [Option<File>; 3],
    /// Where refusals go.
    pub denials: DenialLog,
    /// Where the run's use of resources goes.
    pub meter: Meter,
    /// The command's way out. Drop it before the run is reported over, to end its connections.
    pub proxy: Proxy,
    /// Hears the port that [`listen`](Self::listen) has given the proxy.
    pub on_listening: Option<OnListening>,
    /// Receives one-line progress messages when preparation is slow.
    pub progress: Arc<dyn Fn(&str) + Send + Sync>,
    /// Hears the signal when job control stops the command. Unix only.
    pub on_stop: Option<Arc<dyn Fn(i32) + Send + Sync>>,
    /// Hears what the check after the run is to look at. Only Linux has anything to say.
    pub on_change: Arc<dyn Fn(Change) + Send + Sync>,
    /// Keeps what is about to change, if the run wants a journal. Only Linux can give one.
    pub on_notices: Option<OnNotices>,
    /// For a launch that finds that it cannot shadow some folders after all.
    pub without_shadows: Option<Rearrange>,
    /// Whether this process is there only to stand in for the command, and ends with it.
    pub is_foreground: bool,
}

impl Request {
    /// With the caller's streams, and nobody listening. Every run's proxy is made here.
    pub fn new(description: Description, denials: DenialLog, ask: Option<Ask>) -> Self {
        let callers_variables = std::env::vars_os().collect();
        Self {
            proxy: Proxy::new(
                &description.policy.network,
                &callers_variables,
                denials.clone(),
                ask,
            ),
            description,
            streams: [None, None, None],
            meter: Meter::new(denials.clone()),
            denials,
            progress: Arc::new(|_| {}),
            on_listening: None,
            on_stop: None,
            on_change: Arc::new(|_| {}),
            on_notices: None,
            without_shadows: None,
            is_foreground: false,
        }
    }

    /// For a back end that shares the proxy's port: has the proxy answer on a `listener`, and
    /// fills its blanks in `variables`. An open network needs neither.
    pub fn listen(
        &self,
        listener: impl FnOnce() -> io::Result<TcpListener>,
        variables: &mut Variables,
    ) -> Result<()> {
        if self.description.policy.network.open {
            return Ok(());
        }
        let endpoint = listener().and_then(|listener| self.proxy.listen_on(listener));
        let endpoint = endpoint.map_err(|error| Error::system("start the proxy", error))?;
        Blank::ProxyPort.fill(variables, endpoint.port());
        Blank::ProxyPassword.fill(variables, endpoint.secret().unwrap_or_default());
        self.on_listening.iter().try_for_each(|on_listening| on_listening(endpoint.port()))
    }
}
