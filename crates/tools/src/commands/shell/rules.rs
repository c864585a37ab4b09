//! Which single commands may do harm that is hard to take back.

use std::path::Path;

use super::Reason;
use super::options::{among, has, operands, split};
use super::word::Word;

pub const DEVICE: Reason = "writes to a device";
pub const SQL: Reason = "drops or empties part of a database";
const MANY_FILES: Reason = "deletes files that are not named one by one";
const DISCARDS: Reason = "discards uncommitted changes";
const POWER: Reason = "shuts down or restarts the machine";
const DISK: Reason = "formats or repartitions a disk";
const BY_NAME: Reason = "kills processes by name, whoever started them";

/// Programs that need no particular arguments to do harm.
const ALWAYS: &[(&str, Reason)] = &[
    ("sudo doas su pkexec run0 runuser", "runs a command as another user"),
    ("shred srm wipe", "overwrites files beyond recovery"),
    ("mkfs mke2fs mkswap mkdosfs wipefs blkdiscard lvremove vgremove pvremove", DISK),
    ("shutdown reboot halt poweroff telinit", POWER),
    ("killall killall5 pkill", BY_NAME),
    ("dropdb dropuser", SQL),
    ("userdel groupdel deluser", "deletes an account"),
];

/// `many` means that the command runs once for each item of a list.
pub fn destroys(
    program: &str,
    arguments: &[Word],
    many: bool,
    exists: &dyn Fn(&str) -> bool,
) -> Option<Reason> {
    if let Some((_, reason)) = ALWAYS.iter().find(|(names, _)| among(program, names)) {
        return Some(reason);
    }
    let option = |short, long| has(arguments, short, long);
    let says = |words| arguments.iter().any(|word| among(&word.text, words));
    let (harmful, reason) = match program {
        "rm" | "unlink" => return remove(arguments, many),
        "git" => return git(arguments, exists),
        "find" => (says("-delete"), MANY_FILES),
        "dd" => {
            let mut targets = arguments.iter().filter_map(|word| word.text.strip_prefix("of="));
            (targets.any(|target| !is_stream(target)), "overwrites a file or device with dd")
        }
        "tee" => (operands(arguments).any(|word| is_device(&word.text)), DEVICE),
        "cp" | "install" => (operands(arguments).last().is_some_and(|word| is_device(&word.text)), DEVICE),
        "mv" => (
            operands(arguments).last().is_some_and(|word| word.text == "/dev/null" || is_device(&word.text)),
            DEVICE,
        ),
        "truncate" => (option("sr", "size reference"), "cuts files short"),
        "rsync" => (
            arguments.iter().any(|word| word.text.starts_with("--del")) && !option("n", "dry-run"),
            MANY_FILES,
        ),
        "chmod" | "chown" | "chgrp" => {
            (option("R", "recursive"), "changes permissions or owners recursively")
        }
        "fdisk" | "sfdisk" | "sgdisk" | "gdisk" | "parted" => (!option("l", "list"), DISK),
        "diskutil" => (arguments.first().is_some_and(|word| word.text.starts_with("erase")), DISK),
        "zfs" | "zpool" => (says("destroy"), DISK),
        "init" => (says("0 6"), POWER),
        "systemctl" if says("poweroff reboot halt kexec") => (true, POWER),
        "systemctl" | "service" => (says("stop disable mask"), "stops a service"),
        "kill" => {
            (arguments.iter().skip(1).any(|word| word.text == "-1"), "kills all of the user's processes")
        }
        "crontab" => (option("r", "") || !option("le", ""), "removes or replaces the user's crontab"),
        "iptables" | "ip6tables" => (option("F", "flush"), "removes the firewall's rules"),
        "docker" | "podman" => {
            let mut verbs = operands(arguments).take(2).map(|word| word.text.as_str());
            let harmful = match (verbs.next(), verbs.next()) {
                (_, Some("prune")) | (Some("volume"), Some("rm")) => true,
                (Some("compose"), _) => says("down") && option("v", "volumes"),
                _ => false,
            };
            (harmful, "deletes containers' data")
        }
        "kubectl" => (says("delete"), "deletes resources from a cluster"),
        "terraform" | "tofu" | "pulumi" => (says("destroy"), "destroys infrastructure"),
        "redis-cli" | "valkey-cli" => (says("flushall flushdb FLUSHALL FLUSHDB"), SQL),
        "mysqladmin" => (says("drop"), SQL),
        _ => (program.starts_with("mkfs.") || program.starts_with("newfs"), DISK),
    };
    harmful.then_some(reason)
}

fn remove(arguments: &[Word], many: bool) -> Option<Reason> {
    let files: Vec<_> = operands(arguments).collect();
    let computed = files.iter().any(|word| word.computed);
    if has(arguments, "rR", "recursive") {
        Some("deletes files recursively")
    } else if arguments.iter().any(|word| word.spreads) || (many && computed) {
        Some(MANY_FILES)
    } else if has(arguments, "f", "force") {
        Some("deletes files by force")
    } else {
        // In `rm "$flags" old` the first word may be `-r`.
        let may_be_option = |word: &Word| word.starts_unknown() && !word.text.contains('/');
        let hidden =
            files.len() > 1 && arguments.iter().take_while(|word| word.text != "--").any(may_be_option);
        (hidden || arguments.iter().any(|word| word.computed && word.text.starts_with('-')))
            .then_some("deletes files with options that are computed")
    }
}

fn git(arguments: &[Word], exists: &dyn Fn(&str) -> bool) -> Option<Reason> {
    let (verb, arguments) = split(arguments, "Cc", "git-dir work-tree namespace").1.split_first()?;
    let option = |short, long| has(arguments, short, long);
    let first_is = |words| operands(arguments).next().is_some_and(|word| among(&word.text, words));
    let (harmful, reason) = match verb.text.as_str() {
        "reset" => (option("", "hard"), DISCARDS),
        "clean" => (option("f", "force") && !option("n", "dry-run"), "deletes untracked files"),
        "push" => {
            let forced = option("fd", "force force-with-lease mirror delete prune")
                || operands(arguments).any(|word| word.text.starts_with(['+', ':']));
            (forced && !option("n", "dry-run"), "overwrites or deletes history on a remote")
        }
        "checkout" if option("bBt", "orphan track") => (option("f", "force"), DISCARDS),
        "checkout" => {
            let is_path = |word: &Word| {
                (word.spreads && !word.computed) || looks_like_file(&word.text) || exists(&word.text)
            };
            let paths = arguments.iter().any(|word| word.text == "--")
                || operands(arguments).count() > 1
                || operands(arguments).any(is_path);
            (paths || option("f", "force"), DISCARDS)
        }
        "restore" => (!option("S", "staged") || option("W", "worktree"), DISCARDS),
        "switch" => (option("f", "force discard-changes"), DISCARDS),
        "rm" => (option("f", "force") && !option("", "cached"), DISCARDS),
        "worktree" => (first_is("remove") && option("f", "force"), DISCARDS),
        "stash" => (first_is("drop clear"), "deletes stashed changes"),
        "branch" => (
            option("D", "") || (option("d", "delete") && option("f", "force")),
            "deletes a branch, merged or not",
        ),
        "reflog" => (first_is("expire delete"), "deletes git's record of lost commits"),
        "filter-branch" | "filter-repo" => (true, "rewrites a repository's history"),
        _ => return None,
    };
    harmful.then_some(reason)
}

/// `src/main.rs` and `.` do, and `v1.2` and `release/1.x` do not.
fn looks_like_file(text: &str) -> bool {
    let extension = text.rsplit_once('.').filter(|(stem, _)| !stem.ends_with(|c: char| c.is_ascii_digit()));
    text.starts_with(['.', ':'])
        || text.ends_with('/')
        || extension.is_some_and(|(_, extension)| extension.chars().all(|c| c.is_ascii_alphabetic()))
}

/// A device that stores nothing.
pub fn is_stream(path: &str) -> bool {
    let stream = |name| Path::new(path).starts_with(Path::new("/dev").join(name));
    !path.contains("..") && ["null", "zero", "stdin", "stdout", "stderr", "tty", "fd"].into_iter().any(stream)
}

pub fn is_device(path: &str) -> bool {
    let under = |folder| Path::new(path).starts_with(folder);
    let innocent = is_stream(path)
        || (!path.contains("..") && ["/dev/shm", "/dev/tcp", "/dev/udp"].into_iter().any(under));
    (under("/dev") && !innocent) || under("/proc/sysrq-trigger")
}

pub fn downloads(program: &Word) -> bool {
    program.program().is_some_and(|name| among(name, "curl wget fetch http https xh aria2c"))
}

pub fn is_sql_client(program: &str) -> bool {
    among(
        program,
        "psql pgcli mysql mycli mariadb sqlite sqlite3 duckdb sqlcmd sqlplus clickhouse-client cockroach",
    )
}

/// Whether the text holds `DROP`, `TRUNCATE`, or a `DELETE` with no `WHERE`.
pub fn drops_data(text: &str) -> bool {
    text.split(';').any(|statement| {
        let mut words =
            statement.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let (mut previous, mut deletes) = ("", false);
        let drops = words.any(|word| {
            let follows = |keyword: &str| previous.eq_ignore_ascii_case(keyword);
            deletes = (deletes || (follows("delete") && word.eq_ignore_ascii_case("from")))
                && !word.eq_ignore_ascii_case("where");
            let objects = "table database schema view index column role user owned keyspace materialized";
            let drops =
                follows("truncate") || (follows("drop") && among(&word.to_ascii_lowercase(), objects));
            previous = word;
            drops
        });
        drops || deletes
    })
}

pub fn is_dropping_statement(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    among(&first, "drop truncate delete alter") && drops_data(line)
}
