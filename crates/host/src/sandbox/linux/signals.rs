//! Lets a command signal confined commands, such as a server that an earlier one started, and nothing else.

use std::io;

use rustix::io::Errno;

use super::broker::Broker;
use super::call::{Answer, Call};
use crate::lock;
use crate::processes::{Kin, all_processes};

/// Beside `kill`, the calls whose first argument is the thread or process to be signalled.
pub const TO_THREADS: [libc::c_long; 4] =
    [libc::SYS_tkill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo];
/// Bounds the search for a keeper, should a number be reused during it.
const MAX_DEPTH: usize = 1000;

pub fn send(broker: &Broker, call: &Call) -> io::Result<Answer> {
    let target = call.int(0);
    let in_group =
        |group: i32| all_processes().filter(move |(_, kin)| kin.group == group).map(|(pid, _)| pid);
    let members: Vec<i32> = match target {
        -1 => return Err(Errno::PERM.into()),
        0 => in_group(Kin::of(call.thread()).ok_or(Errno::SRCH)?.group).collect(),
        ..0 => in_group(target.saturating_neg()).collect(),
        1.. => vec![target],
    };
    let keepers = lock(&broker.commons.keepers).clone();
    // One that has just gone does not count.
    let owners: Vec<_> = members.into_iter().filter_map(|pid| keeper_of(pid, &keepers)).collect();
    match owners.first() {
        None => Err(Errno::SRCH.into()),
        _ if owners.contains(&None) => Err(Errno::PERM.into()),
        Some(keeper) if *keeper == Some(broker.keeper) || !broker.scoped || target == 0 => {
            Ok(Answer::Proceed)
        }
        // Landlock would refuse it, as it knows nothing of the other commands.
        // SAFETY: no memory is involved.
        #[allow(unsafe_code)]
        Some(_) => match unsafe { libc::kill(target, call.int(1)) } {
            0 => Ok(Answer::Return(0)),
            _ => Err(io::Error::last_os_error()),
        },
    }
}

/// `None` if there is no such process.
fn keeper_of(pid: i32, keepers: &[i32]) -> Option<Option<i32>> {
    let parents = std::iter::successors(Some(Kin::of(pid)?.parent), |pid| Some(Kin::of(*pid)?.parent));
    Some(parents.take(MAX_DEPTH).find(|parent| keepers.contains(parent)))
}
