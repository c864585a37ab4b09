//! Connects the [`Chat`] to the real terminal, and leaves that as it was found however the chat ends.

use std::io::{self, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, EventStream, KeyboardEnhancementFlags,
    PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::{execute, terminal};
use futures_util::StreamExt;
use talaria_protocol::{Image, Link};
use tokio::signal::unix::{SignalKind, signal};

use crate::{Chat, Flow, Options, Sequel, compose};

/// The least time between frames, so that a burst of events is drawn once.
const FRAME: Duration = Duration::from_millis(16);
const SPINNER_STEP: Duration = Duration::from_millis(100);

/// Whether the terminal is in our modes. Global, because the panic hook must undo them.
static RAW: AtomicBool = AtomicBool::new(false);

/// Chats until the user leaves, a signal asks it to, or the agent closes the link.
///
/// It returns once the agent has recorded the end of any running turn; Ctrl-C gives up that wait.
/// `read_image` is given what follows `/image` and how many wait already, and returns what followed the path.
pub async fn run(
    mut link: Link,
    options: Options,
    read_image: impl AsyncFn(&str, usize) -> Result<(Image, String), String>,
) -> io::Result<Option<Sequel>> {
    let mut chat = Chat::new(options.clone(), 0, 0);
    let outcome = converse(&mut link, &mut chat, &options, read_image).await;

    let Link { ops, mut events } = link;
    drop(ops);
    let mut interrupt = signal(SignalKind::interrupt())?;
    loop {
        let event = tokio::select! {
            event = events.recv() => event,
            _ = interrupt.recv() => None,
        };
        let Some(event) = event else { break };
        chat.event(event, Instant::now());
    }
    // After a hang-up there is no terminal to write to, and that is no failure.
    let _ = write(&chat.farewell());
    outcome
}

async fn converse(
    link: &mut Link,
    chat: &mut Chat,
    options: &Options,
    read_image: impl AsyncFn(&str, usize) -> Result<(Image, String), String>,
) -> io::Result<Option<Sequel>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let _restore = Restore::also_on_panic();
    enter(chat)?;
    let mut inputs = EventStream::new();
    let (mut drawn, mut dirty) = (Instant::now(), true);
    loop {
        let next_frame = drawn + if dirty { FRAME } else { SPINNER_STEP };
        tokio::select! {
            () = tokio::time::sleep_until(next_frame.into()), if dirty || chat.animating() => {
                draw(chat)?;
                (drawn, dirty) = (Instant::now(), false);
                continue;
            }
            event = link.events.recv() => match event {
                Some(event) => chat.event(event, Instant::now()),
                None => break,
            },
            input = inputs.next() => match input.transpose()?.map_or(Flow::Quit, |input| chat.input(input)) {
                Flow::Continue => {}
                Flow::Suspend => suspend(chat)?,
                Flow::Quit => break,
                Flow::QuitFor(sequel) => return write(&chat.bare_frame()).map(|()| Some(sequel)),
                Flow::Attach { typed, attached } => chat.attach(read_image(&typed, attached).await),
                Flow::Copy(text) => write(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)))?,
                Flow::Compose(start) => {
                    // Its thread would take the editor's keys.
                    drop(inputs);
                    write(&chat.bare_frame())?;
                    leave();
                    let written = compose::write(options, &start).await;
                    // A Ctrl-C meanwhile was meant for the editor.
                    interrupt = signal(SignalKind::interrupt())?;
                    enter(chat)?;
                    inputs = EventStream::new();
                    chat.composed(written);
                }
            },
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => return Ok(None),
        }
        dirty = true;
        for op in chat.take_ops() {
            // If the agent is gone, `events` closes too and ends the loop.
            let _ = link.ops.send(op);
        }
    }
    write(&chat.bare_frame()).map(|()| None)
}

fn draw(chat: &mut Chat) -> io::Result<()> {
    // Waits out a panic's report on another thread.
    let _turn = io::stdout().lock();
    // We were suspended, or another task has panicked and the agent lives on.
    if !RAW.load(Ordering::SeqCst) {
        enter(chat)?;
    }
    write(&chat.frame(Instant::now()))
}

fn write(frame: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(frame.as_bytes())?;
    out.flush()
}

fn enter(chat: &mut Chat) -> io::Result<()> {
    terminal::enable_raw_mode().map_err(|error| {
        let message = format!("the chat needs a terminal ({error}); in a script, use `talaria chat -q TEXT`");
        io::Error::new(error.kind(), message)
    })?;
    RAW.store(true, Ordering::SeqCst);
    let (columns, rows) = terminal::size().unwrap_or_default();
    chat.take_over(columns, rows);
    // The flags make Shift-Enter distinct. A terminal without them ignores them, so it is not asked first.
    let flags = KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES;
    execute!(io::stdout(), EnableBracketedPaste, PushKeyboardEnhancementFlags(flags))
}

/// Whether there was anything to undo.
fn leave() -> bool {
    let was_raw = RAW.swap(false, Ordering::SeqCst);
    if was_raw {
        // These fail only if the terminal is gone.
        let _ = execute!(io::stdout(), PopKeyboardEnhancementFlags, DisableBracketedPaste);
        let _ = terminal::disable_raw_mode();
    }
    was_raw
}

/// Stops the process, as Ctrl-Z does outside raw mode, until the shell continues it.
#[allow(unsafe_code)]
fn suspend(chat: &mut Chat) -> io::Result<()> {
    write(&chat.bare_frame())?;
    leave();
    // SAFETY: `raise` takes a number and touches no memory of ours.
    unsafe { libc::raise(libc::SIGTSTP) };
    Ok(())
}

/// Restores the terminal when dropped.
struct Restore;

impl Restore {
    fn also_on_panic() -> Restore {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                let _turn = io::stdout().lock();
                if leave() {
                    let _ = write("\r\n\x1b[J");
                }
                report(panic);
            }));
        });
        Restore
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        leave();
    }
}
