//! Answers the system calls of one command and all that it starts, on a thread of the agent.
//!
//! If the agent dies, or this thread, each such call fails.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::call::Call;
use super::reserved::Reserved;
use super::{signals, sockets};
use crate::lock;
use crate::sandbox::gateway::Gateway;

pub struct Broker {
    pub gateway: Arc<Gateway>,
    pub commons: Arc<Commons>,
    pub reserved: Arc<Reserved>,
    pub runtime: tokio::runtime::Handle,
    pub own_network: bool,
    /// Whether Landlock keeps the command's signals in.
    pub scoped: bool,
    pub keeper: i32,
}

/// What confined commands share: each may use the others' servers, and signal them.
#[derive(Default)]
pub struct Commons {
    pub keepers: Mutex<Vec<i32>>,
    pub servers: Mutex<sockets::Servers>,
}

impl Broker {
    pub fn serve(self, listener: OwnedFd) -> io::Result<()> {
        lock(&self.commons.keepers).push(self.keeper);
        let (broker, listener) = (Arc::new(self), Arc::new(listener));
        std::thread::Builder::new().name("broker".to_owned()).spawn(move || broker.run(&listener)).map(drop)
    }

    fn run(self: Arc<Self>, listener: &Arc<OwnedFd>) {
        loop {
            let mut waiting = [PollFd::new(&**listener, PollFlags::IN)];
            let patience = self.reserved.sweep_if_due().and_then(|time| Timespec::try_from(time).ok());
            let _ = rustix::event::poll(&mut waiting, patience.as_ref());
            match waiting[0].revents() {
                // The caller may have been killed since, and then there is nothing to receive.
                events if events.contains(PollFlags::IN) => {
                    _ = Call::receive(listener).map(|call| self.handle(call))
                }
                events if events.is_empty() => {}
                _ => return self.reserved.sweep(),
            }
        }
    }

    fn handle(self: &Arc<Self>, call: Call) {
        let answer = match call.number() {
            libc::SYS_socket => sockets::create(&call),
            libc::SYS_listen => sockets::listen(self, &call),
            libc::SYS_connect => return self.aside(call),
            number if number == libc::SYS_kill || signals::TO_THREADS.contains(&number) => {
                signals::send(self, &call)
            }
            _ => self.reserved.judge(&call),
        };
        call.answer(answer);
    }

    /// Connecting may take long, or wait for another call of the same command.
    fn aside(self: &Arc<Self>, call: Call) {
        let (broker, call) = (self.clone(), Arc::new(call));
        let waiting = call.clone();
        if let Err(error) =
            std::thread::Builder::new().spawn(move || call.answer(sockets::connect(&broker, &call)))
        {
            waiting.answer(Err(error));
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let mut keepers = lock(&self.commons.keepers);
        if let Some(index) = keepers.iter().position(|keeper| *keeper == self.keeper) {
            keepers.swap_remove(index);
        }
    }
}
