#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| savegate_fuzz::location(input));
