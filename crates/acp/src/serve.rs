//! The protocol's methods, and the sessions that are open.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, CloseSessionRequest, CloseSessionResponse, HttpHeader,
    Implementation, InitializeRequest, InitializeResponse, ListSessionsRequest, ListSessionsResponse,
    LoadSessionRequest, LoadSessionResponse, McpCapabilities, McpServer, NewSessionRequest,
    NewSessionResponse, PromptCapabilities, PromptRequest, PromptResponse, ResumeSessionRequest,
    ResumeSessionResponse, SessionCapabilities, SessionCloseCapabilities, SessionConfigOption, SessionId,
    SessionInfo, SessionListCapabilities, SessionResumeCapabilities, SetSessionConfigOptionRequest,
    SetSessionModeRequest, SetSessionModeResponse,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, Error, Lines, on_receive_notification, on_receive_request};
use serde_json::{Value, json};
use talaria_protocol::{EventKind, text};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use crate::options::{MODE, MODEL, is_model_name};
use crate::prompt::Prompt;
use crate::session::{Chooser, Order, Session};
use crate::view::View;
use crate::{Host, Mode, Opened, Wanted, failure, refusal, stdio};

/// How long the sessions have to record that they were stopped.
const LAST_WORDS: Duration = Duration::from_secs(10);

struct Desk {
    host: Box<dyn Host>,
    open: Mutex<HashMap<String, Handle>>,
}

struct Handle {
    orders: mpsc::UnboundedSender<Order>,
    mode: watch::Sender<Mode>,
    task: JoinHandle<()>,
}

/// What `session/new`, `session/load` and `session/resume` have in common.
struct Opening {
    folder: PathBuf,
    resume: Option<String>,
    servers: Vec<McpServer>,
    shows_history: bool,
}

/// Serves one editor until it closes standard input, or `stop` comes.
pub async fn serve(host: Box<dyn Host>, stop: impl Future<Output = ()>) -> Result<(), String> {
    let desk = &Arc::new(Desk { host, open: Mutex::default() });
    let connection = Agent
        .v1()
        .name("talaria")
        .on_receive_request(
            async move |_: InitializeRequest, responder, _| responder.respond(introduction()),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder: Responder<NewSessionResponse>, editor| {
                let opening = Opening {
                    folder: request.cwd,
                    resume: None,
                    servers: request.mcp_servers,
                    shows_history: true,
                };
                tokio::spawn(Arc::clone(desk).open(opening, editor, move |opened| {
                    let response = opened.map(|(id, options)| {
                        NewSessionResponse::new(id).modes(Mode::offered()).config_options(options)
                    });
                    drop(responder.respond_with_result(response));
                }));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder: Responder<LoadSessionResponse>, editor| {
                let resume = Some(request.session_id.0.to_string());
                let opening = Opening {
                    folder: request.cwd,
                    resume,
                    servers: request.mcp_servers,
                    shows_history: true,
                };
                tokio::spawn(Arc::clone(desk).open(opening, editor, move |opened| {
                    let response = opened.map(|(_, options)| {
                        LoadSessionResponse::new().modes(Mode::offered()).config_options(options)
                    });
                    drop(responder.respond_with_result(response));
                }));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: ResumeSessionRequest,
                        responder: Responder<ResumeSessionResponse>,
                        editor| {
                let resume = Some(request.session_id.0.to_string());
                let opening = Opening {
                    folder: request.cwd,
                    resume,
                    servers: request.mcp_servers,
                    shows_history: false,
                };
                tokio::spawn(Arc::clone(desk).open(opening, editor, move |opened| {
                    let response = opened.map(|(_, options)| {
                        ResumeSessionResponse::new().modes(Mode::offered()).config_options(options)
                    });
                    drop(responder.respond_with_result(response));
                }));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: ListSessionsRequest, responder, _| {
                responder.respond_with_result(desk.list(request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: CloseSessionRequest, responder: Responder<CloseSessionResponse>, _| {
                let closed = desk.close(&request.session_id.0);
                tokio::spawn(async move {
                    closed.await;
                    drop(responder.respond(CloseSessionResponse::new()));
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: SetSessionModeRequest, responder, _| {
                responder.respond_with_result(desk.set_mode(&request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: SetSessionConfigOptionRequest, responder, _| {
                desk.choose(&request, Box::new(responder))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, _| desk.prompt(request, responder),
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |notification: CancelNotification, _| {
                drop(desk.with(&notification.session_id, |handle| drop(handle.orders.send(Order::Cancel))));
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Lines::new(stdio::outgoing(), stdio::incoming()));
    let outcome = tokio::select! {
        biased;
        () = stop => Ok(()),
        outcome = connection => outcome.map_err(|error| format!("the link to the editor broke: {error}")),
    };
    let tasks: Vec<_> = desk.sessions().drain().map(|(_, handle)| handle.task).collect();
    drop(tokio::time::timeout(LAST_WORDS, futures_util::future::join_all(tasks)).await);
    outcome
}

fn introduction() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("talaria", env!("CARGO_PKG_VERSION")).title("Talaria"))
}

impl Desk {
    /// `respond` gets the session's id and options once its history is shown.
    async fn open(
        self: Arc<Self>,
        Opening { folder, resume, servers, shows_history }: Opening,
        editor: ConnectionTo<Client>,
        respond: impl FnOnce(Result<(String, Vec<SessionConfigOption>), Error>) + Send + 'static,
    ) {
        if !folder.is_absolute() {
            return respond(Err(refusal("`cwd` must be an absolute path")));
        }
        if let Some(id) = &resume {
            self.close(id).await;
        }
        let ((mode, watched), servers) =
            (watch::channel(Mode::Default), servers.into_iter().filter_map(entry));
        let wanted = Wanted { folder, resume, servers: servers.collect(), mode: watched };
        let Opened { mut link, tap, warnings, models } = match self.host.open(wanted).await {
            Ok(opened) => opened,
            Err(cause) => return respond(Err(failure(cause))),
        };
        let mut commands = Vec::new();
        let (id, workspace) = loop {
            match link.events.recv().await.map(|event| event.kind) {
                Some(EventKind::Hello { commands: offered, .. }) => commands = offered,
                Some(EventKind::Session { id, workspace, .. }) => break (id, workspace),
                Some(_) => {}
                None => return respond(Err(failure("the session did not open; see `talaria logs errors`"))),
            }
        };
        let (mut view, name) = (View::new(editor, id.clone(), tap, workspace), id.clone());
        if !shows_history {
            view.mute();
        }
        let session =
            Session::new(view, commands, warnings, Box::new(move |options| respond(Ok((name, options)))));
        let (orders, received) = mpsc::unbounded_channel();
        let running = session.run(link, received, models);
        self.sessions().insert(id, Handle { orders, mode, task: tokio::spawn(running) });
    }

    /// Stops its turn. The future is ready once the session is let go.
    fn close(&self, id: &str) -> impl Future<Output = ()> + Send + use<> {
        let task = self.sessions().remove(id).map(|Handle { orders, task, .. }| {
            drop(orders.send(Order::Cancel));
            task
        });
        async move {
            if let Some(task) = task {
                drop(task.await);
            }
        }
    }

    fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse, Error> {
        let stored = self.host.list(request.cwd.as_deref()).map_err(failure)?;
        let listed = stored.into_iter().filter(|info| info.workspace.to_str().is_some()).map(|info| {
            let updated = jiff::Timestamp::from_millisecond(info.updated_at_ms).ok().map(|at| at.to_string());
            SessionInfo::new(info.id, request.cwd.clone().unwrap_or(info.workspace))
                .title(info.title.unwrap_or(info.preview))
                .updated_at(updated)
        });
        Ok(ListSessionsResponse::new(listed.collect()))
    }

    fn set_mode(&self, request: &SetSessionModeRequest) -> Result<SetSessionModeResponse, Error> {
        let mode = Mode::named(&request.mode_id.0).map_err(refusal)?;
        self.with(&request.session_id, |handle| {
            handle.mode.send_replace(mode);
            drop(handle.orders.send(Order::Mode(mode, None)));
        })?;
        Ok(SetSessionModeResponse::new())
    }

    fn choose(&self, request: &SetSessionConfigOptionRequest, chooser: Chooser) -> Result<(), Error> {
        let (orders, mode) = match self.with(&request.session_id, |it| (it.orders.clone(), it.mode.clone())) {
            Ok(ways) => ways,
            Err(error) => return chooser.respond_with_error(error),
        };
        let value = request.value.as_value_id().map_or("", |value| &*value.0);
        let order = match (&*request.config_id.0, Mode::named(value)) {
            (MODE, Ok(chosen)) => {
                mode.send_replace(chosen);
                Order::Mode(chosen, Some(chooser))
            }
            (MODE, Err(cause)) => return chooser.respond_with_error(refusal(cause)),
            (MODEL, _) if is_model_name(value) => Order::Model(value.to_owned(), chooser),
            (MODEL, _) => {
                return chooser
                    .respond_with_error(refusal("that is not a model's name; pick one from the list"));
            }
            _ => return chooser.respond_with_error(refusal("there is no such option; use mode or model")),
        };
        match orders.send(order) {
            Err(mpsc::error::SendError(Order::Mode(_, Some(chooser)) | Order::Model(_, chooser))) => {
                chooser.respond_with_error(failure("the session has ended; load it again"))
            }
            _ => Ok(()),
        }
    }

    fn prompt(&self, request: PromptRequest, responder: Responder<PromptResponse>) -> Result<(), Error> {
        let orders = self.with(&request.session_id, |handle| handle.orders.clone());
        match orders.and_then(|orders| Ok((orders, Prompt::read(request.prompt).map_err(refusal)?))) {
            Err(error) => responder.respond_with_error(error),
            Ok((orders, prompt)) => match orders.send(Order::Prompt(prompt, Box::new(responder))) {
                Err(mpsc::error::SendError(Order::Prompt(_, responder))) => {
                    responder.respond_with_error(failure("the session has ended; load it again"))
                }
                _ => Ok(()),
            },
        }
    }

    fn with<T>(&self, id: &SessionId, act: impl FnOnce(&Handle) -> T) -> Result<T, Error> {
        self.sessions().get(&*id.0).map(act).ok_or_else(|| {
            Error::new(-32002, format!("the session {} is not open; load it first", text::preview(&id.0, 80)))
        })
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<String, Handle>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A server as `mcp_servers` would have it, where one that cannot be used is reported like any other.
fn entry(server: McpServer) -> Option<(String, Value)> {
    let by_name =
        |headers: Vec<HttpHeader>| BTreeMap::from_iter(headers.into_iter().map(|it| (it.name, it.value)));
    Some(match server {
        McpServer::Stdio(server) => {
            let env: BTreeMap<_, _> = server.env.into_iter().map(|it| (it.name, it.value)).collect();
            (
                server.name,
                json!({ "command": server.command.to_string_lossy(), "args": server.args, "env": env }),
            )
        }
        McpServer::Http(server) => {
            (server.name, json!({ "url": server.url, "headers": by_name(server.headers) }))
        }
        McpServer::Sse(server) => (
            server.name,
            json!({ "url": server.url, "headers": by_name(server.headers), "transport": "sse" }),
        ),
        _ => return None,
    })
}
