//! The parts that need no agent. The protocol itself is tested through the binary.
#![allow(clippy::unwrap_used)]

use similar::TextDiff;
use talaria_acp::hunks;
use talaria_testkit::mutations;

fn text(random: &mut fastrand::Rng) -> String {
    let lines = ["one\n", "二\n", "\n", "-- a/x\n", "++ b/x\n", "@@ -1 +1 @@\n", "\\ no\n", " \n"];
    let text: String = (0..random.usize(..30)).map(|_| lines[random.usize(..lines.len())]).collect();
    text + ["", "no end"][random.usize(..2)]
}

#[test]
fn the_hunks_of_a_diff_turn_the_old_text_into_the_new_and_half_a_diff_gives_no_panic() {
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..500 {
        let (old, new) = (text(&mut random), text(&mut random));
        let diff = TextDiff::from_lines(old.as_str(), new.as_str())
            .unified_diff()
            .context_radius(1)
            .header("a/f", "b/f")
            .to_string();
        let mut patched = old.clone();
        for hunk in hunks(&diff).unwrap() {
            let start: usize = patched.split_inclusive('\n').take(hunk.line as usize - 1).map(str::len).sum();
            let before = hunk.old.unwrap();
            assert!(patched[start..].starts_with(&before), "{diff}");
            patched.replace_range(start..start + before.len(), &hunk.new);
        }
        assert_eq!(patched, new, "{diff}");
        hunks(&diff.chars().take(random.usize(..=diff.len())).collect::<String>());
    }
}

#[test]
fn a_diff_that_says_more_than_its_hunks_is_left_whole() {
    assert_eq!(hunks("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+x\n").unwrap()[0].old, None);
    for diff in [
        "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n-x\n",
        "--- a/f\n+++ b/moved\n@@ -1 +1 @@\n-x\n+y\n",
        "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-x\n+y\n(cut)\n",
        "--- /dev/null\n+++ b/empty\n",
    ] {
        assert_eq!(hunks(diff), None, "{diff}");
    }
}

#[test]
fn fuzzed_diffs_give_only_lines_that_they_hold() {
    let diff = "--- a/茶\n+++ b/茶\n@@ -1,2 +1,2 @@\n 一\n-two\n\\ No newline\n+2\n--- /dev/null\n+++ b/c\n@@ -0,0 +1 @@\n+x\n";
    for text in mutations(&[diff, &diff.replace("\\ No newline\n", "")]) {
        for hunk in hunks(&text).unwrap_or_default() {
            // A mark for a missing line end joins its line to the next.
            let is_held = |line: &str| text.contains(line) || text.contains("\n\\");
            assert!(hunk.line > 0 && hunk.new.lines().all(is_held));
        }
    }
}
