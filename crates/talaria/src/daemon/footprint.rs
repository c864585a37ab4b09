//! Keeps the daemon small while it idles.
//!
//! Most of what is resident is the program's own code, which start-up or the last turn ran once. To unmap it
//! costs nothing: it stays in the kernel's cache for as long as nothing else wants the room.
#![allow(unsafe_code)]

use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(5);
/// A period that took less processor time than this was idle.
const WORK: Duration = Duration::from_millis(25);

/// glibc gives each helper thread a heap of its own, and each would keep what its largest job needed. Its
/// lists of small free blocks cost more to merge again than they save, when many sessions come and go.
pub fn limit_heaps(#[allow(unused_variables, reason = "only glibc has them")] count: i32) {
    // SAFETY: each takes two integers, and only sets a limit of the allocator.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, count);
        libc::mallopt(libc::M_MXFAST, 0);
    }
}

/// Never returns.
pub async fn shrink_when_idle() {
    let mut shrunk_at = None;
    loop {
        let before = used();
        tokio::time::sleep(PERIOD).await;
        if used() < before + WORK && shrunk_at.is_none_or(|at| used() > at + WORK) {
            shrink();
            shrunk_at = Some(used());
        }
    }
}

fn used() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only fills in `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn shrink() {
    unsafe extern "C" fn unmap(
        object: *mut libc::dl_phdr_info,
        _: usize,
        _: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the loader describes an object that stays loaded. A segment that cannot be written holds
        // only the file's bytes, so the next use of a page brings the same bytes back.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let segments = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            for segment in
                segments.iter().filter(|own| own.p_type == libc::PT_LOAD && own.p_flags & libc::PF_W == 0)
            {
                let start = (*object).dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
                let (first, end) =
                    (start.next_multiple_of(page), (start + segment.p_filesz as usize) / page * page);
                libc::madvise(first as *mut libc::c_void, end.saturating_sub(first), libc::MADV_DONTNEED);
            }
        }
        // The program comes first, and its libraries are shared anyway.
        1
    }
    // SAFETY: the first only frees what the allocator holds unused, and `unmap` ignores its data.
    unsafe {
        libc::malloc_trim(0);
        libc::dl_iterate_phdr(Some(unmap), std::ptr::null_mut());
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn shrink() {}
