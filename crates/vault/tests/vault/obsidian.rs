//! Starts the stand-in for Obsidian's plugin, with certificates of the kinds that the plugin makes.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub const KEY: &str = "plugin-key-5d1c9e07b3a4";

pub struct Obsidian {
    pub url: String,
    /// What the plugin offers for download.
    pub certificate: PathBuf,
    child: Child,
    _folder: tempfile::TempDir,
}

impl Obsidian {
    /// Newer releases have an authority of their own. Older ones serve one self-signed certificate.
    pub fn serving(vault: &Path, has_authority: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let make = |name: &str, more: &str| {
            let words = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
                 -out {name}.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,{more}"
            );
            let made =
                Command::new("openssl").args(words.split_whitespace()).current_dir(&folder).output().unwrap();
            assert!(made.status.success(), "{made:?}");
        };
        make("own", "CA:TRUE");
        make("leaf", "CA:FALSE -CA own.crt -CAkey own.key");
        let served = if has_authority { ["leaf.crt", "leaf.key"] } else { ["own.crt", "own.key"] };
        let mut command = Command::new("python3");
        command
            .args(["-c", include_str!("obsidian.py")])
            .arg(vault)
            .arg(KEY)
            .args(served)
            .current_dir(&folder);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self {
            url: format!("https://127.0.0.1:{port}"),
            certificate: folder.path().join("own.crt"),
            child,
            _folder: folder,
        }
    }
}

impl Drop for Obsidian {
    /// It ends when its input is closed, which waiting does.
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}
