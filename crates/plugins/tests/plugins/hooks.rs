//! What is read of a shell hook's command, and of the record of consent.

use std::path::Path;

use talaria_plugins::hooks::ShellHook;
use talaria_plugins::hooks::consent::Consents;

fn scripts(command: &str, workspace: &Path) -> Vec<String> {
    let hook = ShellHook { command: command.to_owned(), matcher: None, timeout: None };
    let found = hook.scripts(workspace, Some("/nobody".as_ref()));
    let mut names: Vec<_> =
        found.iter().map(|path| path.strip_prefix(workspace).unwrap_or(path).display().to_string()).collect();
    names.sort();
    names.dedup();
    names
}

#[test]
fn the_files_that_a_command_may_run_are_found_and_its_folders_are_not() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("check"), "").unwrap();
    let check =
        |command, expected: &[&str]| assert_eq!(scripts(command, folder.path()), expected, "{command}");
    check("python3 check --all", &["check"]);
    check("bin/later --now", &["bin/later"]);
    check("sh ~/later.sh", &["/nobody/later.sh"]);
    check("sh -c 'cd . && sh 检查.sh > /dev/null'", &["检查.sh"]);
    check("git -C . status", &[]);
    check("sh 'open", &[]);
}

#[test]
fn any_command_can_be_read_and_consent_to_it_is_to_nothing_else() {
    const PIECES: [&str; 12] = ["sh", " ", "'", "\"", "\\", "~/", "a.py", "/", "#", "\n", "\0", "钩"];
    let (mut random, folder) = (fastrand::Rng::with_seed(8), tempfile::tempdir().unwrap());
    for _ in 0..500 {
        let command: String = (0..random.usize(..10)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
        let hook = ShellHook { command, matcher: None, timeout: None };
        assert!(hook.scripts(folder.path(), None).iter().all(|path| path.is_absolute()));

        let mut given = Consents::default();
        given.give("pre_tool_call", hook.command(), "now");
        let mut read = Consents::parse(folder.path(), &serde_json::to_string(&given).unwrap()).unwrap();
        assert!(read.has("pre_tool_call", hook.command()) && !read.has("post_tool_call", hook.command()));
        assert!(!read.has("pre_tool_call", &format!("{} x", hook.command())));
        assert!(read.revoke(&hook.command) && !read.has("pre_tool_call", hook.command()));
    }
}
