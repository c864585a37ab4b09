//! Names a sender on a platform that has several ids for one person.

use talaria_protocol::Trust;

use crate::adapter::{Intake, Sender};

/// The first of `ids` that is an owner, or else may speak, or else the first. Empty ones are passed over.
pub fn sender(intake: &dyn Intake, ids: &[&str], name: Option<&str>) -> Option<Sender> {
    let senders = ids.iter().filter(|id| !id.is_empty()).map(|&id| Sender {
        id: id.into(),
        name: name.unwrap_or(id).into(),
        verified: true,
        roles: Vec::new(),
    });
    senders.min_by_key(|sender| match intake.standing(sender) {
        Some(Trust::Owner) => 0,
        Some(Trust::Guest | Trust::Outside) => 1,
        None => 2,
    })
}
