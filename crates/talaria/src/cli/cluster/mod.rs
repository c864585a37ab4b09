//! `talaria worker` and `talaria cluster`. Every build has the commands, so that it can say what it lacks.

#[cfg(feature = "cluster")]
mod status;
#[cfg(feature = "cluster")]
mod worker;

#[cfg(feature = "cluster")]
pub use {status::run, worker::run as run_worker};

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// The toolsets to serve, with commas between: browser, code_execution, file, terminal, web
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',', required_unless_present = "agents")]
    toolsets: Vec<String>,
    /// Serve subagents and batch items, with this machine's model and tools
    #[arg(long)]
    agents: bool,
    /// Calls of one toolset that run at once
    #[arg(long, value_name = "N", default_value = "8", value_parser = clap::value_parser!(u16).range(1..=1000))]
    concurrency: u16,
    /// What to call it, which no other worker may be called [default: the machine's name]
    #[arg(long)]
    name: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the workers, their queues, and who ran the latest calls
    Status {
        /// How many calls to list
        #[arg(long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u16).range(..=1000))]
        calls: u16,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
}

#[cfg(not(feature = "cluster"))]
pub async fn run(_: &crate::home::Home, _: Args) -> anyhow::Result<()> {
    anyhow::bail!(crate::features::cluster::NOT_BUILT)
}

#[cfg(not(feature = "cluster"))]
pub fn run_worker(_: &crate::home::Home, _: WorkerArgs) -> anyhow::Result<()> {
    anyhow::bail!(crate::features::cluster::NOT_BUILT)
}
