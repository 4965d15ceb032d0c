#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| savegate_fuzz::stack_trace(input));
