//! Has a release build put the functions of everyday work side by side. docs/performance.md says why.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name: &str, value: &str| var(name).is_ok_and(|own| own == value);
    // gold and mold cannot read the script.
    let has_own_linker = var("RUSTC_LINKER").is_ok()
        || var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if is("PROFILE", "release") && is("TARGET", "x86_64-unknown-linux-gnu") && !has_own_linker {
        println!("cargo::rerun-if-changed=layout.ld");
        // Not `env!`: checkouts that share a target folder share this program too.
        let folder = var("CARGO_MANIFEST_DIR").expect("Cargo sets it");
        println!("cargo::rustc-link-arg-bins=-T{folder}/layout.ld");
    }
}
