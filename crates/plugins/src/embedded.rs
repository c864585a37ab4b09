//! The host's Python, which is built into the program and unpacked into the home when it is first needed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use talaria_protocol::text;

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../python/", $name))),)*] };
}

const FILES: &[(&str, &str)] = files![
    "main.py",
    "talaria_host/__init__.py",
    "talaria_host/commands.py",
    "talaria_host/hooks.py",
    "talaria_host/llm.py",
    "talaria_host/loading.py",
    "talaria_host/modules.py",
    "talaria_host/providers.py",
    "talaria_host/skills.py",
    "talaria_host/standins.py",
    "talaria_host/tables.py",
    "talaria_host/tools.py",
    "talaria_host/wire.py",
];

pub(crate) fn digest() -> &'static str {
    static DIGEST: LazyLock<String> = LazyLock::new(|| {
        let digest = FILES.iter().fold(Sha256::new(), |digest, (_, code)| digest.chain_update(code));
        text::hex(&digest.finalize()[..8])
    });
    &DIGEST
}

/// The folder that holds `main.py`. It appears whole, however many processes unpack it at once.
pub(crate) fn unpack(state: &Path) -> io::Result<PathBuf> {
    let folder = state.join(format!("host-{}", digest()));
    if !folder.is_dir() {
        std::fs::create_dir_all(state)?;
        let draft = tempfile::tempdir_in(state)?;
        std::fs::create_dir(draft.path().join("talaria_host"))?;
        FILES.iter().try_for_each(|(name, code)| std::fs::write(draft.path().join(name), code))?;
        std::fs::rename(draft.path(), &folder).or_else(|error| folder.is_dir().then_some(()).ok_or(error))?;
    }
    Ok(folder)
}
