//! Modal sandboxes. Modal documents only its SDKs, so a small Python program does the talking.

use std::io::{self, ErrorKind};
use std::process::Command;

use super::place::Transport;
use super::{Surroundings, TerminalSettings};

const BRIDGE: &str = include_str!("modal_bridge.py");

pub struct Modal {
    pub settings: TerminalSettings,
    pub around: Surroundings,
}

impl Modal {
    fn bridge(&self, order: serde_json::Value) -> io::Result<Command> {
        let mut python = self.around.program(&self.settings.modal_python)?;
        python.args(["-c", BRIDGE, &order.to_string()]);
        Ok(python)
    }
}

impl Transport for Modal {
    fn name(&self) -> String {
        "the Modal sandbox".to_owned()
    }

    fn holder(&self, mark: &str) -> io::Result<Option<Command>> {
        let settings = &self.settings;
        let order = serde_json::json!({
            "mark": mark,
            "image": settings.modal_image,
            "cpu": settings.container_cpu,
            "memory": settings.container_memory,
            "workspace": settings.far_workspace(),
            "volume": settings.container_persistent.then(|| format!("talaria-{}", self.around.profile)),
        });
        self.bridge(order).map(Some)
    }

    fn shell(&self, sandbox: &str, script: &str, terminal: bool) -> io::Result<Command> {
        self.bridge(serde_json::json!({ "sandbox": sandbox, "script": script, "terminal": terminal }))
    }

    fn cure(&self, failure: &io::Error) -> Option<String> {
        let says = |words: &str| failure.to_string().contains(words);
        let cure = match failure.kind() {
            ErrorKind::Other => return None,
            kind if kind == ErrorKind::NotFound || says("No module named") => {
                "run `pip install modal`, and set `terminal.modal_python` to the Python that has it"
            }
            _ if says("AuthError") => "run `modal token new`, or set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET",
            _ => "check `terminal.modal_image`, and the app `talaria` on Modal's dashboard",
        };
        Some(cure.to_owned())
    }
}
