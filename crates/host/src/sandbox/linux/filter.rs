//! A command's two seccomp filters: what is forbidden, and what waits for the broker.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, IPPROTO_TCP, SOCK_SEQPACKET, SOCK_STREAM, c_int, c_long};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

use super::plan::Plan;
use super::{reserved, rights, signals};

/// An argument's index, and how its low 32 bits compare with a value.
type Test = (u8, SeccompCmpOp, c_int);
/// A system call, and tests that must all pass.
type Case = (c_long, Vec<Test>);

const FORBIDDEN: [c_long; 21] = [
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_setns,
    // It opens and connects out of the filter's sight.
    libc::SYS_io_uring_setup,
    // The user's key rings.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
    libc::SYS_kexec_load,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_syslog,
];
/// The bits of a socket's type, without its flags.
const TYPE: SeccompCmpOp = MaskedEq(0xf);
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;
/// System calls from this number on are x86's second, 32-bit set.
const X32: u32 = 0x4000_0000;

/// Applies to this process and all that it starts.
pub fn forbid(plan: &Plan) -> io::Result<()> {
    let mut cases: Vec<Case> = FORBIDDEN.map(always).into();
    // These type into a terminal.
    cases.extend(
        [libc::TIOCSTI, libc::TIOCLINUX].map(|request| (libc::SYS_ioctl, vec![(1, Eq, request as c_int)])),
    );
    // A limit can end another process.
    cases.push((libc::SYS_prlimit64, vec![(0, Ne, 0)]));
    if plan.support.landlock < rights::SCOPE_VERSION {
        // Ways to signal that the broker cannot judge.
        cases.push(always(libc::SYS_pidfd_send_signal));
        cases.extend([libc::F_SETOWN, F_SETOWN_EX].map(|order| (libc::SYS_fcntl, vec![(1, Eq, order)])));
        cases.extend([FIOSETOWN, SIOCSPGRP].map(|request| (libc::SYS_ioctl, vec![(1, Eq, request)])));
    }
    if plan.support.landlock < rights::LEAST_VERSION {
        let intrusive = [
            libc::SYS_ptrace,
            libc::SYS_process_vm_readv,
            libc::SYS_process_vm_writev,
            libc::SYS_pidfd_getfd,
        ];
        cases.extend(intrusive.map(always));
    }
    if plan.filters_network() {
        cases.extend(ways_round_the_broker(plan));
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32),
        step(libc::BPF_RET | libc::BPF_K, 0, refusal.clone().into()),
    ];
    program.extend(compile(cases, refusal)?);
    seccompiler::apply_filter(&program).map_err(io::Error::other)
}

/// Every way to send to an address without `connect`.
fn ways_round_the_broker(plan: &Plan) -> Vec<Case> {
    let socket = |tests| (libc::SYS_socket, tests);
    let types_but = |kept: &'static [c_int]| (1..=10).filter(move |kind| !kept.contains(kind));
    let mut cases = vec![
        socket([AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|family| (0, Ne, family)).into()),
        socket(vec![(0, Eq, AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)]),
        (libc::SYS_socketpair, vec![(0, Ne, AF_UNIX)]),
        (libc::SYS_setsockopt, vec![(1, Eq, libc::IPPROTO_IP), (2, Eq, libc::IP_OPTIONS)]),
        (libc::SYS_setsockopt, vec![(1, Eq, libc::IPPROTO_IPV6), (2, Eq, libc::IPV6_RTHDR)]),
    ];
    for kind in types_but(&[SOCK_STREAM, SOCK_SEQPACKET]) {
        cases.extend(
            [libc::SYS_socket, libc::SYS_socketpair]
                .map(|call| (call, vec![(0, Eq, AF_UNIX), (1, TYPE, kind)])),
        );
    }
    for family in [AF_INET, AF_INET6] {
        cases.push(socket(vec![(0, Eq, family), (1, TYPE, SOCK_STREAM), (2, Ne, 0), (2, Ne, IPPROTO_TCP)]));
        // In a network of its own, a datagram has nowhere to go.
        let kept: &[c_int] =
            if plan.has_own_network() { &[SOCK_STREAM, libc::SOCK_DGRAM] } else { &[SOCK_STREAM] };
        cases.extend(types_but(kept).map(|kind| socket(vec![(0, Eq, family), (1, TYPE, kind)])));
    }
    let sends = [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)];
    cases.extend(sends.map(|(call, flags)| (call, vec![has(flags, libc::MSG_FASTOPEN)])));
    cases
}

pub fn held_back(plan: &Plan) -> io::Result<BpfProgram> {
    let mut cases = vec![always(libc::SYS_kill)];
    if plan.support.landlock < rights::SCOPE_VERSION {
        cases.extend(signals::TO_THREADS.map(always));
    }
    if plan.filters_network() {
        cases.extend([libc::SYS_connect, libc::SYS_listen].map(always));
    }
    if plan.has_own_network() {
        cases.extend(
            [AF_INET, AF_INET6]
                .map(|family| (libc::SYS_socket, vec![(0, Eq, family), (1, TYPE, SOCK_STREAM)])),
        );
    }
    if !plan.reserved().is_empty() {
        let creating = |call: &reserved::Creation| {
            Vec::from_iter(call.open_flags.map(|flags| has(flags, libc::O_CREAT)))
        };
        cases.extend(reserved::CREATIONS.iter().map(|call| (call.number, creating(call))));
    }
    // The library has no action for a listener, so another is compiled and then replaced.
    let stand_in = SeccompAction::Trace(0);
    let mut program = compile(cases, stand_in.clone())?;
    let returns = |step: &&mut sock_filter| u32::from(step.code) == libc::BPF_RET | libc::BPF_K;
    for step in program.iter_mut().filter(returns).filter(|step| step.k == u32::from(stand_in.clone())) {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(program)
}

/// Applies `program` to this process, and gives the descriptor at which its calls arrive.
pub fn listen(program: &BpfProgram) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // The flag keeps a signal from restarting a call that the broker has begun. Linux 5.19 added it.
    for patience in [libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0] {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | patience;
        // SAFETY: the kernel copies the program, whose steps have its layout, and returns a new descriptor.
        #[allow(unsafe_code)]
        unsafe {
            let fd =
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
            if fd >= 0 {
                return Ok(OwnedFd::from_raw_fd(fd as c_int));
            }
        }
    }
    Err(io::Error::last_os_error())
}

fn always(call: c_long) -> Case {
    (call, Vec::new())
}

fn has(argument: u8, flag: c_int) -> Test {
    (argument, MaskedEq(flag as u64), flag)
}

fn compile(cases: Vec<Case>, action: SeccompAction) -> io::Result<BpfProgram> {
    let build = || {
        let mut rules = BTreeMap::<_, Vec<SeccompRule>>::new();
        for (call, tests) in cases {
            let condition = |(index, op, value): Test| {
                SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value.cast_unsigned().into())
            };
            let conditions = tests.into_iter().map(condition).collect::<Result<Vec<_>, _>>()?;
            let chain = rules.entry(call).or_default();
            if !conditions.is_empty() {
                chain.push(SeccompRule::new(conditions)?);
            }
        }
        SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?
            .try_into()
    };
    build().map_err(|error: seccompiler::BackendError| io::Error::other(error))
}
