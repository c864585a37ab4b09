//! Names a sender on a platform that has several ids for one person.

use crate::adapter::{Intake, Sender};

/// The first of `ids` that is an owner, or else may speak, or else the first. Empty ones are passed over.
pub fn sender(intake: &dyn Intake, ids: &[&str], name: Option<&str>) -> Option<Sender> {
    let mut senders = ids.iter().filter(|id| !id.is_empty()).map(|&id| Sender {
        id: id.into(),
        name: name.unwrap_or(id).into(),
        verified: true,
        roles: Vec::new(),
    });
    let owner = senders.clone().find(|sender| intake.is_owner(sender));
    owner.or_else(|| senders.clone().find(|sender| intake.may_speak(sender))).or_else(|| senders.next())
}
