//! Commands on whichever machine the tools work on.
//!
//! Every implementation promises that nothing a command starts outlives the agent.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use crate::{Bounds, ToolCx};

#[async_trait]
pub trait Processes: Send + Sync {
    /// The machine as one call sees it, if that depends on its session, as in a container.
    fn for_call(&self, _cx: &ToolCx) -> Option<Arc<dyn Processes>> {
        None
    }

    /// Starts the script in a shell of its own.
    async fn start(&self, launch: Launch, bounds: &Bounds) -> io::Result<Box<dyn Process>>;

    /// What of `bounds` cannot be enforced here, and why. It completes "This call …".
    fn gap(&self, bounds: &Bounds) -> Option<String>;

    /// Whether a command within `bounds` connects only by leave of their `egress`.
    fn watches(&self, bounds: &Bounds) -> bool;

    /// The path with symlinks and a leading `~` resolved. It need not exist.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;

    /// Fails if nothing is there, and with `NotConnected` if the machine cannot be reached.
    fn is_folder(&self, path: &Path) -> io::Result<bool>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Launch {
    pub script: String,
    pub cwd: PathBuf,
    pub stdin: Stdin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stdin {
    Empty,
    Pipe,
    /// A pseudo-terminal, which also takes the output. The other two have no controlling terminal.
    Terminal,
}

/// A started command. Dropping it before its shell has exited kills it. Children that the shell
/// leaves behind keep running, with their output discarded.
#[async_trait]
pub trait Process: Send + Sync {
    fn pid(&self) -> u32;

    /// Output as it comes, and last of all the exit. Nothing is lost if a call is cancelled.
    /// The command is held up while nobody calls this.
    async fn next(&self) -> io::Result<Step>;

    /// Returns once the command's input has taken all of it.
    async fn write(&self, bytes: Vec<u8>) -> io::Result<()>;

    async fn close_input(&self) -> io::Result<()>;

    /// Ends the shell and all that it started, also after the shell has exited, and returns when
    /// they are gone. Keep calling [`Process::next`] meanwhile.
    async fn kill(&self);

    /// What its sandbox has refused it so far, each with the cure. Refusals by `Egress` are not among them.
    fn refusals(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Standard output and standard error, in the order written.
    Output(Vec<u8>),
    Exited(Exit),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exit {
    /// 128 plus the signal's number if a signal ended it.
    pub code: i32,
    /// The shell's last working directory, if it lived to tell.
    pub cwd: Option<PathBuf>,
}
