//! Patches, quoted text and globs, damaged.

use serde_json::json;
use talaria_protocol::Effect;
use talaria_testkit::mutations;

use crate::desk::Desk;

const FILE: &str = "fn main() {\n    let tea = “茶”;  \n\tpour(tea);\n}\n\nfn rest() {\n    pour(tea);\n}";

#[test]
fn fuzzed_patches_apply_or_leave_the_file_alone() {
    let samples = [
        "*** Begin Patch\n*** Update File: a\n@@ fn main() {\n-    let tea = \"茶\";\n+    let tea = 1;\n \tpour(tea);\n\
         @@ -7,2 +7,2 @@\n   pour(tea);\n+  sip();\n }\n*** End of File\n*** End Patch\n",
        "```\n*** Update File: a\n*** Move to: b\n@@\n+// top\n*** Add File: c\n+one\n\\ No newline\n```",
        "*** Move File: a -> b\n-}\n+};\n*** End of File\n*** Delete File: b\n",
    ];
    for text in mutations(&samples) {
        let (desk, arguments) = (Desk::new(), json!({ "patch": text }));
        let Ok(action) = desk.prepare("patch", arguments.clone()) else { continue };
        let is_inside = |effect: &Effect| matches!(effect, Effect::Write { path } if path.starts_with(&desk.cx.workspace));
        desk.put("a", FILE);
        if action.effects().iter().all(is_inside) && desk.call("patch", arguments).is_err() {
            assert_eq!(desk.text("a"), FILE);
        }
    }
}

#[test]
fn fuzzed_replacements_apply_or_leave_the_file_alone() {
    let desk = Desk::new();
    for text in mutations(&[FILE, "let tea = \"茶\";\n", "  pour(tea);\n}\n"]) {
        for (file, old, new) in [(FILE, &*text, "  sip(“水”);\n"), (&*text, "let tea = \"茶\";\n", FILE)]
        {
            desk.put("a", file);
            let arguments = json!({ "path": "a", "old_string": old, "new_string": new, "replace_all": true });
            let is_refused = desk.call("patch", arguments).is_err();
            let after = desk.text("a");
            assert!(!is_refused || after == file, "{after:?}");
        }
    }
}

#[test]
fn fuzzed_globs_and_patterns_are_searched_for_or_refused_by_name() {
    let desk = Desk::new();
    desk.put("src/茶.rs", FILE);
    for text in mutations(&["src/**/*.{rs,py}", "!./[a-z茶]?.rs", r"(?i)^\s*pour\((\w{1,3})\);$"]).fewer() {
        for arguments in [json!({ "pattern": text }), json!({ "pattern": "tea", "file_glob": text })] {
            if let Err(error) = desk.call("search_files", arguments) {
                assert!(["pattern", "glob"].iter().any(|name| error.message.contains(name)), "{error}");
            }
        }
    }
}
