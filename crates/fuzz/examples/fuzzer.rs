//! libFuzzer's entry point. `run.sh` names the target in `FUZZ_TARGET`, and a folder for its seeds in `FUZZ_CORPUS`.

#![no_main]

use std::env::var;
use std::sync::LazyLock;

use icestream_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|target| target.name == name);
    found.unwrap_or_else(|| panic!("the targets are {:?}, not {name:?}", TARGETS.map(|target| target.name)))
});

fn write_seeds() {
    let corpus = var("FUZZ_CORPUS").expect("FUZZ_CORPUS names a folder");
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{number}"), seed).expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.check)(input);
});
