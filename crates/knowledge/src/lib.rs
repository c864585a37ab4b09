//! Internal to Talaria: memory, recall, skills, the curator, precedents and the contract. Not a public API.

pub mod contract;
pub mod curator;
pub mod files;
pub mod history;
pub mod memory;
pub mod precedents;
pub mod recall;
pub mod skills;
mod unseen;
