//! The installed program: updates, package managers, man pages, removal and packaging.

mod packages;
mod removing;
mod updating;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::world::{Ran, TALARIA, World};

/// The real program, under a prefix of its own.
struct Install {
    world: World,
    prefix: PathBuf,
    program: PathBuf,
    _folder: tempfile::TempDir,
}

impl Install {
    fn new(world: World) -> Self {
        Self::below(world, "我的 apps")
    }

    fn below(world: World, prefix: &str) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let prefix = folder.path().canonicalize().unwrap().join(prefix);
        let program = prefix.join("bin/talaria");
        std::fs::create_dir_all(prefix.join("bin")).unwrap();
        std::fs::hard_link(TALARIA, &program).unwrap();
        Self { world, prefix, program, _folder: folder }
    }

    fn command(&self, name: &str, args: &[&str]) -> Command {
        let mut command = Command::new(self.prefix.join("bin").join(name));
        command.args(args).current_dir(&self.world.workspace).env_clear().envs(self.world.variables());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.command("talaria", args).spawn().unwrap())
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.prefix.join(name).parent().unwrap()).unwrap();
        std::fs::write(self.prefix.join(name), text).unwrap();
    }

    /// Whether `bin/` holds the real program, and nothing else.
    fn is_untouched(&self) -> bool {
        let about = self.program.metadata().unwrap();
        about.size() > 1_000_000 && self.prefix.join("bin").read_dir().unwrap().count() == 1
    }
}
