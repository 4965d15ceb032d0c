#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| savegate_fuzz::kafka(input));
