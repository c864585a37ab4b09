//! The real loop, store and tools in this process, for what the binary does not let a test hold:
//! the clock, the journal's disk, and the link itself.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use talaria_core::{Agent, AgentSettings, Door, Mask, RuleBook, Rules, Sources, Toolsets};
use talaria_host::{LocalFiles, LocalProcesses};
use talaria_models::{ModelSettings, Remote, Resolver, Retrying, Target};
use talaria_net::Http;
use talaria_protocol::{
    EndReason, Event, EventKind, Journal, Link, Model, ModelChoice, ModelError, Models, Op, SessionFilter,
    Watch,
};
use talaria_store::{Disk, SnapshotStore, Store};
use talaria_tools::{clarify, commands, files, todo, web};

use crate::world::{TALARIA, World};

pub struct Rig {
    pub agent: Agent,
    pub door: Door,
    pub now: Arc<Mutex<jiff::Timestamp>>,
}

/// No rules and no sandbox: the tests of those run the binary.
struct Unconfined;

impl RuleBook for Unconfined {
    fn rules(&self, _: &std::path::Path) -> Result<Arc<Rules>, String> {
        Ok(Arc::new(Rules { paths: talaria_protocol::Paths::everywhere(), ..Rules::default() }))
    }

    fn mask(&self) -> Arc<Mask> {
        Arc::default()
    }

    fn allow_always(&self, _: &[talaria_protocol::Right]) -> Result<(), String> {
        Err("there is no config".into())
    }
}

struct Scripted(ModelSettings, Store);

#[async_trait]
impl Models for Scripted {
    async fn open(&self, choice: &ModelChoice, _: Watch<'_>) -> Result<Arc<dyn Model>, ModelError> {
        let http = Http::default();
        let resolver = Resolver {
            settings: &self.0,
            providers: &Default::default(),
            routing: &Default::default(),
            variable: &|_| None,
            http: &http,
            facts: &self.1,
            local_only: false,
        };
        let Target::Remote(endpoint) = resolver.resolve(choice).await? else { panic!() };
        Ok(Arc::new(Retrying { inner: Arc::new(Remote { endpoint: *endpoint, http }), retries: 0 }))
    }
}

impl Rig {
    pub fn new(world: &World) -> Self {
        Self::with_window(world, 0)
    }

    /// A `window` of 0 is an unknown one.
    pub fn with_window(world: &World, window: u32) -> Self {
        let variables =
            world.variables().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut tools = commands::tools(
            Arc::new(LocalProcesses::new(TALARIA.into(), variables)),
            commands::Settings { timeout: Duration::from_secs(60) },
        );
        tools.extend(files::tools(Arc::new(LocalFiles::new(None)), files::Settings::default()));
        tools.extend(web::tools(Http::default(), TALARIA.into(), web::Settings::default(), None));
        tools.extend([todo::tool(), clarify::tool()]);
        let now = Arc::new(Mutex::new(jiff::Timestamp::now()));
        let clock = Arc::clone(&now);
        let model = ModelSettings {
            default: Some("scripted".into()),
            base_url: Some(world.model.base_url()),
            context_length: window.try_into().ok(),
            ..ModelSettings::default()
        };
        let store = Arc::new(Store::open(&world.home, Disk::Local).unwrap());
        let agent = Agent {
            journal: store.clone(),
            ledger: store.clone(),
            facts: store,
            snapshots: Arc::new(SnapshotStore::new(&world.home, Default::default(), Default::default())),
            rule_book: Arc::new(Unconfined),
            models: Arc::new(Scripted(model, Store::open(&world.home, Disk::Local).unwrap())),
            hooks: Vec::new(),
            dialect: None,
            toolsets: Toolsets {
                tools,
                sources: Vec::new(),
                default: vec!["all".into()],
                disabled: Vec::new(),
            },
            knowledge: Vec::new(),
            settings: AgentSettings::default(),
            review: Default::default(),
            delegation: Default::default(),
            traffic: Default::default(),
            listeners: Default::default(),
            compression: Default::default(),
            budget: Default::default(),
            output_limit: 50_000,
            spill_root: world.home.join("outputs"),
            sources: Box::new(|_| Sources::default()),
            clock: Box::new(move || {
                jiff::ZonedDateTime::new(*clock.lock().unwrap(), jiff::tz::TimeZone::UTC)
            }),
            log_step: Box::new(|_| {}),
        };
        let door = Door {
            can_ask: true,
            replay_after: 0,
            carry_on: true,
            ..Door::new("cli", world.workspace.clone())
        };
        Self { agent, door, now }
    }

    /// The same, going back to the latest session if there is one.
    pub fn resuming(world: &World) -> Self {
        let mut rig = Self::new(world);
        rig.door.resume =
            Journal::list(&*rig.agent.journal, &SessionFilter::default()).unwrap().into_iter().next();
        rig
    }

    pub fn connect(self) -> Client {
        Client { link: Arc::new(self.agent).connect(self.door).unwrap(), seen: Vec::new() }
    }

    pub async fn ready(self) -> Client {
        let mut client = self.connect();
        client.until_idle().await;
        client
    }
}

pub struct Client {
    link: Link,
    pub seen: Vec<Event>,
}

impl Client {
    pub fn send(&self, op: Op) {
        self.link.ops.send(op).unwrap();
    }

    pub fn type_in(&self, text: &str) {
        self.send(if text.starts_with('/') { Op::Command { line: text.into() } } else { Op::say(text) });
    }

    /// Types a message or command, and returns what is shown for it: replies, reports, notices and endings.
    pub async fn enter(&mut self, text: &str) -> String {
        self.type_in(text);
        self.until_idle().await
    }

    pub async fn until_idle(&mut self) -> String {
        let from = self.seen.len();
        self.until(|kind| (*kind == EventKind::Idle).then_some(())).await;
        let shown =
            self.seen[from..].iter().filter(|event| !event.replayed).filter_map(|event| match &event.kind {
                EventKind::Reply { text, .. }
                | EventKind::Report { markdown: text }
                | EventKind::Notice { text, .. } => Some(text.as_str()),
                EventKind::Ended { ending, .. } => Some(ending.message.as_str()),
                _ => None,
            });
        shown.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// Why the next turn to end does so.
    pub async fn ending(&mut self) -> EndReason {
        self.until(|kind| if let EventKind::Ended { ending, .. } = kind { Some(ending.reason) } else { None })
            .await
    }

    /// The next live event that `pick` takes.
    pub async fn until<T>(&mut self, pick: impl Fn(&EventKind) -> Option<T>) -> T {
        loop {
            let event = tokio::time::timeout(Duration::from_secs(60), self.link.events.recv()).await;
            let Ok(Some(event)) = event else { panic!("the event never came; there were {:#?}", self.seen) };
            assert_eq!(
                serde_json::from_str::<Event>(&serde_json::to_string(&event).unwrap()).unwrap(),
                event
            );
            let picked = pick(&event.kind).filter(|_| !event.replayed);
            self.seen.push(event);
            if let Some(picked) = picked {
                return picked;
            }
        }
    }

    /// Leaves, and waits until the session is free.
    pub async fn close(self) {
        let Link { ops, mut events } = self.link;
        drop(ops);
        while events.recv().await.is_some() {}
    }
}
