//! Measures how much memory a model may take without the process being killed or swapped out.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Options;

pub fn available(options: &Options) -> u64 {
    options.memory.unwrap_or_else(measure)
}

fn measure() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        // Nothing is known on this system, which is no reason to refuse a model.
        return u64::MAX;
    }
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing(),
        );
        system.process(pid)?.cgroup_limits()
    });
    // A cgroup's `free_memory` counts the page cache as used, although the kernel gives it back.
    let limits = own.into_iter().chain(system.cgroup_limits());
    limits.map(|limit| limit.total_memory.saturating_sub(limit.rss)).fold(system.available_memory(), u64::min)
}
