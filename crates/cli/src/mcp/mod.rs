//! `hedgerow mcp`: confined commands as tools of the Model Context Protocol.

mod capture;
mod consent;
mod job;
mod server;
mod tools;

use std::process::ExitCode;

use hedgerow::{Error, Result};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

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
        // A thread may still be reading standard input.
        runtime.shutdown_background();
        served.map(|()| ExitCode::SUCCESS)
    }
}

async fn serve(server: Server) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::settings(format!("the session failed: {cause}"), "start this from an MCP client")
    };
    match server.serve(rmcp::transport::stdio()).await {
        Ok(session) => session.waiting().await.map(drop).map_err(|error| failed(&error)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(failed(&error)),
    }
}
