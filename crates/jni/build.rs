//! Keeps the library mapped after its class loader is collected, while a thread of ours may still be ending.

fn main() {
    // macOS never unmaps a library that has thread-local variables.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
