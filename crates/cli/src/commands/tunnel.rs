//! `hedgerow tunnel`, which runs inside the sandbox as ssh's `ProxyCommand`.

use std::io;
use std::process::ExitCode;

use hedgerow::{Error, Result};
use hedgerow_policy::Target;

/// Join standard input and output to a host, through the run's proxy
#[derive(clap::Args)]
pub(crate) struct Tunnel {
    host: String,
    port: u16,
}

impl Tunnel {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let target = Target::parse(&self.host, self.port)?;
        let proxy = std::env::var("HTTPS_PROXY").map_err(|error| {
            Error::settings(format!("HTTPS_PROXY: {error}"), "use this inside `hedgerow run`")
        })?;
        hedgerow_proxy::tunnel(&proxy, &target, io::stdin(), io::stdout()).map_err(|error| {
            Error::system(format_args!("reach {target}"), error)
                .with_remedy(format!("`hedgerow check connect {target}` shows the rule, if any"))
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
