//! One black-box suite for every back end on every system. See `docs/testing.md`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "scenarios are tests")]

mod attack_check;
mod run;
mod runner;
mod scenario;
mod scenarios;
mod server;
mod snapshot;
#[cfg(unix)]
mod sys;
mod world;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use clap::Parser;

/// The same in the runner and in each scenario's process.
static OPTIONS: LazyLock<Options> = LazyLock::new(Options::parse);

/// Drives a hedgerow executable through every scenario, expecting what its reports guarantee
#[derive(Parser)]
struct Options {
    /// Run only the scenarios whose names contain one of these
    filters: Vec<String>,

    /// The executable to test [default: the one beside this program]
    #[arg(long)]
    hedgerow: Option<PathBuf>,

    /// The back end to ask for
    #[arg(long, default_value = "auto")]
    backend: String,

    /// What the default policy must report at least, such as all=enforced,network=partial
    #[arg(long, value_delimiter = ',', value_name = "GUARANTEE=LEVEL")]
    expect: Vec<String>,

    /// Excuse no failure under these guarantees, though the report has them as partial
    #[arg(long, value_delimiter = ',', value_name = "GUARANTEE")]
    hold: Vec<String>,

    /// Linux: as root, run the scenarios as an ordinary user
    #[arg(long)]
    ordinary_user: bool,

    /// Linux: refuse some system calls, as a container does
    #[arg(long)]
    withhold: Option<Withheld>,

    /// Linux: use Landlock up to this version only; needs a debug build of hedgerow
    #[arg(long, value_name = "N")]
    landlock_abi: Option<u32>,

    /// Linux: run without a supervisor
    #[arg(long)]
    unsupervised: bool,

    /// Run the stress scenarios and the races at their full size, which takes minutes
    #[arg(long)]
    full_size: bool,

    /// Linux: the first seed of the differential scenarios
    #[arg(long, default_value_t = 1)]
    seed: u32,

    /// Run only every Nth scenario, starting with the Kth
    #[arg(long, num_args = 2, value_names = ["K", "N"], default_values = ["1", "1"])]
    part: Vec<NonZeroUsize>,

    /// Name every scenario that did not simply pass
    #[arg(long, short)]
    verbose: bool,

    /// Be the process of the scenario at this position, in this folder
    #[arg(long, hide = true, num_args = 2)]
    scenario: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Withheld {
    /// User namespaces, as on Ubuntu 24.04
    UserNamespaces,
    /// Those, pidfd_getfd and io_uring, as under Docker's default profile
    Docker,
}

/// `usual`, or `full` under `--full-size`.
fn sized(usual: u32, full: u32) -> u32 {
    if OPTIONS.full_size { full } else { usual }
}

fn main() -> ExitCode {
    let all = scenarios::all();
    match OPTIONS.scenario.as_slice() {
        [position, _] => {
            std::panic::set_hook(Box::new(|panic| println!("{panic}")));
            (all[position.parse::<usize>().unwrap()].run)();
        }
        _ => return runner::run(&all),
    }
    ExitCode::SUCCESS
}
