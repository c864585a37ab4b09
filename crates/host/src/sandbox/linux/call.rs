//! One system call that seccomp has held back, and what can be learnt of the thread that made it.
//!
//! Its other threads run on. So what is read from its memory is a copy, and a decision that must
//! hold is carried out on that copy, never by letting the call go on.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};

pub struct Call {
    listener: Arc<OwnedFd>,
    notice: libc::seccomp_notif,
}

pub enum Answer {
    Return(i64),
    /// The kernel carries the call out.
    Proceed,
}

impl Call {
    pub fn receive(listener: &Arc<OwnedFd>) -> io::Result<Self> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut notice = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice)?;
        Ok(Self { listener: listener.clone(), notice })
    }

    pub fn number(&self) -> libc::c_long {
        self.notice.data.nr.into()
    }

    pub fn thread(&self) -> i32 {
        self.notice.pid.cast_signed()
    }

    pub fn int(&self, index: usize) -> i32 {
        self.notice.data.args[index] as i32
    }

    /// An entry of the thread's folder in `/proc`.
    pub fn proc(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.thread()).into()
    }

    /// Up to `length` bytes from where an argument points.
    pub fn bytes(&self, index: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = File::open(self.proc("mem"))?.read_at(&mut bytes, self.notice.data.args[index])?;
        bytes.truncate(read);
        self.still_waits().map(|()| bytes)
    }

    /// The open file that an argument names.
    pub fn file(&self, index: usize) -> io::Result<OwnedFd> {
        let file = borrow(self.thread(), self.int(index))?;
        self.still_waits().map(|()| file)
    }

    /// Gives the thread a copy of `file`, and says under which number.
    pub fn give(&self, file: impl AsFd, close_on_exec: bool) -> io::Result<i64> {
        let newfd_flags = if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 };
        let srcfd = file.as_fd().as_raw_fd().cast_unsigned();
        let mut request =
            libc::seccomp_notif_addfd { id: self.notice.id, flags: 0, srcfd, newfd: 0, newfd_flags };
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request).map(i64::from)
    }

    pub fn answer(&self, answer: io::Result<Answer>) {
        let (val, error, flags) = match answer {
            Ok(Answer::Return(value)) => (value, 0, 0),
            Ok(Answer::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EACCES), 0),
        };
        let mut response = libc::seccomp_notif_resp { id: self.notice.id, val, error, flags };
        // This fails if the thread has been killed meanwhile.
        let _ = control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    /// If not, its number may be a stranger's by now.
    fn still_waits(&self) -> io::Result<()> {
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.notice.id }).map(drop)
    }
}

/// Whether the memory and the files of a descendant are open to this process, as the broker needs.
pub fn can_reach(process: i32) -> bool {
    borrow(process, 0).is_ok() && File::open(format!("/proc/{process}/mem")).is_ok()
}

fn borrow(thread: i32, fd: i32) -> io::Result<OwnedFd> {
    let status = std::fs::read(format!("/proc/{thread}/status"))?;
    let status = String::from_utf8_lossy(&status);
    let process =
        status.lines().find_map(|line| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?));
    let process = rustix::process::pidfd_open(process.ok_or(rustix::io::Errno::SRCH)?, PidfdFlags::empty())?;
    Ok(rustix::process::pidfd_getfd(process, fd, PidfdGetfdFlags::empty())?)
}

fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
    loop {
        // SAFETY: each caller above passes the type that its request reads or fills.
        #[allow(unsafe_code)]
        let result = unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) };
        match io::Error::last_os_error() {
            _ if result >= 0 => return Ok(result),
            error if error.kind() == io::ErrorKind::Interrupted => {}
            error => return Err(error),
        }
    }
}
