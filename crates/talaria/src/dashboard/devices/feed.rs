//! What a paired device shows as notifications: all that waits for the owner, and the new alerts, of every profile.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_core::{Mask, Matter, Pending};
use talaria_protocol::{Question, text};
use talaria_server::now_ms;
use talaria_tui::reveal;

use crate::dashboard::Request;

/// Of each sort and profile, the newest.
const MOST: usize = 100;
const MOST_CHARS: usize = 200;

#[derive(Deserialize)]
struct Body {
    /// The number of each profile's last alert that the device knows of. `None` leaves out all so far.
    after: Option<HashMap<String, i64>>,
}

pub async fn feed(request: Request) -> Result<Value> {
    let Body { after: known } = request.json()?;
    let (mut waiting, mut alerts, mut after) = (Vec::new(), Vec::new(), HashMap::new());
    let shapes = Mask::new([]);
    for home in request.site.root.homes() {
        let name = home.profile;
        let last = known.as_ref().and_then(|known| known.get(&name)).copied().unwrap_or(0);
        after.insert(name.clone(), last);
        let read = request.site.profile(Some(&name)).and_then(|profile| {
            let store = profile.store()?;
            // Alerts first: a question is stored with its alert, and so is then seen too.
            Ok((store.alerts_after(last)?, Pending::all(&*store, now_ms())?, profile))
        });
        // One profile's damaged database must not silence the others; its own pages say what is wrong.
        let Ok((mut raised, pending, profile)) = read else { continue };
        let item = |id: String, kind: &str, said: &str| {
            // It may be shown on a locked screen.
            let said = text::preview(&reveal(&shapes.hide(&profile.hide(said))), MOST_CHARS);
            json!({ "id": format!("{name}/{id}"), "kind": kind, "profile": name, "text": said })
        };
        after.insert(name.clone(), raised.last().map_or(last, |(number, _)| *number));
        // The alert that points to a waiting question would tell of it a second time.
        let commands: Vec<_> =
            pending.iter().map(|it| format!("`talaria approvals show {}`", it.id)).collect();
        raised.retain(|(_, alert)| known.is_some() && !commands.iter().any(|it| alert.text.contains(it)));
        alerts.extend(newest(&raised).iter().map(|(number, it)| item(number.to_string(), "alert", &it.text)));
        waiting.extend(newest(&pending).iter().map(|pending| {
            let (id, (tool, action)) = (format!("{}/{}", pending.id, pending.at_ms), pending.subject());
            match pending.matter {
                Matter::Question { question: Question::Clarify { .. }, .. } => item(id, "question", action),
                Matter::Question { .. } => item(id, "approval", &format!("{tool}: {action}")),
                Matter::Draft(_) => item(id, "draft", &format!("{tool}: {action}")),
            }
        }));
    }
    Ok(json!({ "waiting": waiting, "alerts": alerts, "after": after }))
}

fn newest<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(MOST)..]
}
