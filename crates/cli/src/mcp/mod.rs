//! `hedgerow mcp`: confined commands as tools of the Model Context Protocol.

mod capture;
mod changes;
mod connection;
mod consent;
mod job;
mod server;
mod tools;

use std::process::ExitCode;
use std::sync::atomic::Ordering;

use hedgerow::{Error, Result};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use self::connection::Connection;
use self::server::Server;
use crate::options::PolicyOptions;
use crate::output::say;

const EXAMPLES: &str = r#"Examples:
  claude mcp add hedgerow -- hedgerow mcp --git commit
  {"mcpServers": {"hedgerow": {"command": "hedgerow", "args": ["mcp", "-C", "/src/app"]}}}"#;

/// Serve tools that run confined commands, over MCP on standard input and output
///
/// The options fix the policy. A model can ask for more for one command, and the user decides.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Mcp {
    #[command(flatten)]
    options: PolicyOptions,
}

impl Mcp {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        self.options.resolve()?.notices().for_each(say);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| Error::system("start the server", error))?;
        let served = runtime.block_on(serve(Server::new(self.options)));
        // A name may still be being looked up.
        runtime.shutdown_background();
        served.map(|()| ExitCode::SUCCESS)
    }
}

async fn serve(server: Server) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::settings(format!("the session failed: {cause}"), "start this from an MCP client")
    };
    let connection = Connection::open().map_err(|error| Error::system("read requests", error))?;
    let is_established = connection.is_established.clone();
    match server.serve(connection).await {
        Ok(session) => {
            is_established.store(true, Ordering::Relaxed);
            session.waiting().await.map(drop).map_err(|error| failed(&error))
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(failed(&error)),
    }
}
