//! Mutations of StableHLO text that often leave it well typed, so that it gets past the reader.

use std::sync::LazyLock;

use fastrand::Rng;
use regex::bytes::{Captures, Regex};

const SMALL_NUMBERS: &str = "0 1 2 3 4 5 7 8 9 16 17 31 32 33 64 100 127 128 129 255 256 257 1000 1024 -1 -2";
const LARGE_NUMBERS: &str = "4097 46341 65535 65536 65537 1000003 16777216 268435456 1073741824 2147483647 \
    2147483648 4294967296 4611686018427387904 9223372036854775807 -2147483648 -9223372036854775808";
const TYPES: &str = "i1 i2 i4 i8 i16 i32 i64 ui4 ui8 ui16 ui32 ui64 f16 bf16 f32 f64 f8E4M3FN f8E5M2 f4E2M1FN \
    f8E8M0FNU complex<f32> complex<f64>";
const OPERATIONS: &str = "add subtract multiply divide remainder maximum minimum and or xor power shift_left";

/// A type comes first, so that its digits are not taken for a number. Names are matched to be skipped.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let [types, operations] = [TYPES, OPERATIONS].map(|words| words.replace(' ', "|"));
    Regex::new(&format!(r"(?-u)([%@#^]\w+|\d+\.\d+e?[-+]?\d*)|({types})|\b({operations})\b|(\d+)")).unwrap()
});

/// Replaces a number, type or operation with another, everywhere or in one place; or lets libFuzzer choose.
pub fn mutate_text(data: &mut [u8], size: usize, max_size: usize, seed: u32, share_by_token: f32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let text = (random.f32() < share_by_token).then(|| replace_token(&data[..size], &mut random)).flatten();
    match text.filter(|text| text.len() <= max_size) {
        Some(text) => {
            data[..text.len()].copy_from_slice(&text);
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

fn replace_token(text: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let tokens: Vec<_> = TOKEN.captures_iter(text).filter(|token| token.get(1).is_none()).collect();
    let chosen = random.choice(tokens)?;
    let words = match (chosen.get(2), chosen.get(3)) {
        (Some(_), _) => TYPES,
        (_, Some(_)) => OPERATIONS,
        _ if random.bool() => SMALL_NUMBERS,
        _ => LARGE_NUMBERS,
    };
    let word = random.choice(words.split_whitespace().collect::<Vec<_>>())?;
    let everywhere = random.u8(..4) > 0;
    let replace = |token: &Captures<'_>| {
        let is_chosen = token[0] == chosen[0] && (everywhere || token.get(0) == chosen.get(0));
        if is_chosen { word.as_bytes().to_vec() } else { token[0].to_vec() }
    };
    Some(TOKEN.replace_all(text, replace).into_owned())
}
