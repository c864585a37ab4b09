//! The contract and the precedents: their tools, and how a precedent comes before the owner.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use talaria_core::{Draft, Matter, Pending, announce};
use talaria_knowledge::contract::{Contract, Proposal};
use talaria_knowledge::precedents::{Precedents, Setup};
use talaria_protocol::{Asker, Author, Embedder, JournalError, Role, text};
use talaria_vault::ladder::Rung;

use crate::config::Loaded;
use crate::models::ConfiguredModels;
use crate::wiring::Kit;

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    if let Some(folder) = &loaded.config.vault.precedents {
        ensure!(in_vault(loaded).is_some(), "`vault.precedents` needs `vault.path`, and a folder within it");
        ensure!(
            loaded.config.vault.folders.rung(&format!("{folder}/any.md")) <= Rung::Read,
            "precedents are obeyed, so `vault.precedents` cannot be a folder that the agent may write to; \
             set it to `read` in `vault.folders`"
        );
    }
    let precedents = Arc::new(open(loaded, &kit.models, super::embedding::embedder(loaded, &kit.models)));
    let contract = Arc::new(Contract::new(loaded.home.path.clone()));
    kit.toolsets.tools.extend([precedents.tool(), contract.tool()]);
    kit.knowledge.push(precedents);
    kit.knowledge.push(contract);
    Ok(())
}

pub fn open(loaded: &Loaded, models: &ConfiguredModels, embedder: Option<Arc<dyn Embedder>>) -> Precedents {
    let models = models.clone();
    Precedents::new(Setup {
        home: loaded.home.path.clone(),
        folder: in_vault(loaded),
        settings: loaded.config.precedents.clone(),
        write_approval: loaded.config.memory.write_approval,
        embedder,
        propose: Box::new(move |asker, proposal| propose(&models, asker, proposal).map_err(|error| error.0)),
    })
}

fn in_vault(loaded: &Loaded) -> Option<PathBuf> {
    let folder = Path::new(loaded.config.vault.precedents.as_deref()?);
    let is_within = folder.components().all(|part| matches!(part, Component::Normal(_)));
    Some(super::vault::folder(loaded).filter(|_| is_within)?.join(folder))
}

/// Stores it as any proposal is stored, so that accepting it passes the gate.
fn propose(models: &ConfiguredModels, asker: &Asker, proposal: Proposal) -> Result<String, JournalError> {
    let (Proposal { call, summary, why_asked, diff, news }, session) = (proposal, &asker.filed.0);
    let draft = Draft {
        tool: call.name.clone(),
        call,
        cwd: "/".into(),
        action: summary,
        reason: why_asked,
        diff: Some(diff),
        rights: Vec::new(),
        place: String::new(),
        outside: None,
        role: Role::default(),
        chat: asker.audience.chat.clone(),
        author: Author::Conversation,
    };
    let at_ms = jiff::Timestamp::now().as_millisecond();
    let id = format!("{}-rule-{:04x}", text::tail(session, 6), at_ms & 0xffff);
    let line = format!("{news}. See it with /approvals {id}, then /approve {id} or /deny {id}");
    let pending = Pending { id, session: session.clone(), at_ms, matter: Matter::Draft(draft.into()) };
    let (store, chat) = (models.store()?, asker.audience.chat.clone());
    // With no chat it may be a job's, and no terminal may be opened for long.
    pending.put(&*store, chat.is_none().then_some(&line))?;
    announce(&*store, &pending, chat, line).map(|()| pending.id)
}
