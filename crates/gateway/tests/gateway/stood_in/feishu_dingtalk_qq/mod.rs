//! Feishu, DingTalk and QQ, and what their tests share.

mod dingtalk;
mod feishu;
mod qqbot;
mod sdks;

use serde_json::Value;
use talaria_gateway::adapter::{Button, Fault, Part};
use talaria_protocol::Address;
use talaria_testkit::chat::{Sent, Service};

use super::Rig;
use crate::real::part;

fn yes_and_no() -> [Button; 2] {
    ["Yes", "No"].map(|label| Button { label: label.into(), data: label.to_lowercase() })
}

fn newest<S: Service>(rig: &Rig<S>) -> Sent {
    rig.chat.sent().pop().unwrap()
}

async fn send_file<S: Service>(
    rig: &Rig<S>,
    to: &Address,
    ticket: &Value,
    name: &str,
    bytes: &[u8],
) -> Result<(), Fault> {
    let folder = tempfile::tempdir().unwrap();
    let (path, key) = (folder.path().join(name), format!("file{}", rig.chat.sent().len()));
    std::fs::write(&path, bytes).unwrap();
    rig.adapter.send(&Part { ticket, files: &[&path], ..part(&key, to, "") }).await?;
    let file = newest(rig).file.unwrap();
    assert_eq!((&*file.name, &*file.bytes), (name, bytes));
    Ok(())
}

/// `value` with some of its parts replaced by values of other types.
fn garbled(value: &Value, random: &mut fastrand::Rng) -> Value {
    const JUNK: &[&str] =
        &["null", "-1", "1e99", "true", "\"\"", "\"\\u0000猫{\"", "[]", "[[{}]]", "{\"text\":{}}"];
    match value {
        _ if random.u8(..8) == 0 => JUNK[random.usize(..JUNK.len())].parse().unwrap(),
        Value::Array(items) => items.iter().map(|item| garbled(item, random)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), garbled(field, random))).collect()
        }
        other => other.clone(),
    }
}

/// Reads on to the message that says `last`, which shows that the adapter has outlived all before it.
async fn outlives<S: Service>(rig: &Rig<S>) {
    rig.chat.say(rig.user, "last");
    while rig.tray.message().await.text != "last" {}
}
