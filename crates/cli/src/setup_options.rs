//! The options that `hedgerow setup` and `hedgerow-setup` share.

use hedgerow::setup::{PortRange, SetupOptions};

#[derive(clap::Args)]
pub(crate) struct SetupFlags {
    /// Also open this loopback port or range, such as 3000-3010, to offline commands
    #[arg(long = "port", value_name = "PORT")]
    ports: Vec<PortRange>,

    /// Close the ports that earlier setups opened
    #[arg(long)]
    forget_ports: bool,

    /// Leave out the filters that check every program's token, if they block one of yours
    #[arg(long)]
    account_filters_only: bool,

    /// Show each step, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl From<SetupFlags> for SetupOptions {
    fn from(flags: SetupFlags) -> Self {
        let mut options = Self::default();
        options.ports = flags.ports;
        options.forget_ports = flags.forget_ports;
        options.account_filters_only = flags.account_filters_only;
        options.dry_run = flags.dry_run;
        options
    }
}
