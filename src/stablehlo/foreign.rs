//! Recognises files that people pass by mistake, to say what they are and what to do.

use crate::error::{Result, bail};

const FROM_JAX: &str = "in JAX, `jax.jit(f).lower(*arguments).as_text()` gives StableHLO";

/// Returns the source as text, unless it is clearly not MLIR.
pub fn expect_text(source: &[u8]) -> Result<&str> {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    // A C string may be passed with its end.
    let source = &source[..source.iter().rposition(|&byte| byte != 0).map_or(source.len(), |last| last + 1)];
    if let Some((what, advice)) = identify(source) {
        bail!(InvalidArgument, "the program is {what}: {advice}");
    }
    match str::from_utf8(source) {
        Ok(text) => Ok(text),
        Err(error) => {
            let line = 1 + source[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            bail!(
                InvalidArgument,
                "the program is neither MLIR bytecode nor UTF-8 text (line {line} is not UTF-8): {FROM_JAX}"
            )
        }
    }
}

fn identify(source: &[u8]) -> Option<(&'static str, &'static str)> {
    let head = &source[..source.len().min(512)];
    let binary = head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let text = source.trim_ascii_start();
    Some(match source {
        _ if text.is_empty() => ("empty", "pass StableHLO text or bytecode"),
        _ if text.starts_with(b"HloModule") || text.starts_with(b"ENTRY ") => {
            ("HLO text, not StableHLO", FROM_JAX)
        }
        _ if source.starts_with(b"VKPJRTBL") => {
            ("a blob, which is compiled already", "deserialize it, with `vkpjrt_client_deserialize` in C")
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, b'\n'..=b'~', 0, b'\n'..=b'~', ..] => UTF_16,
        [b'\n'..=b'~', 0, b'\n'..=b'~', 0, ..]
            if head.iter().skip(1).step_by(2).take(4).all(|&byte| byte == 0) =>
        {
            UTF_16
        }
        // An ONNX model opens with its first field, a small version number.
        [0x08, 1..=32, ..] => (
            "an ONNX model, not StableHLO",
            "export StableHLO from the model's framework, or convert the model first",
        ),
        // An HLO module opens with its first field, a name or a message.
        [0x0a, ..] if binary => (
            "a protobuf message, probably an HLO module, not StableHLO",
            "have the host send StableHLO (for PyTorch/XLA, set XLA_STABLEHLO_COMPILE=1)",
        ),
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            ("a LiteRT model, not StableHLO", "export StableHLO from the model's framework")
        }
        [b'P', b'K', 3, 4, ..] => ("a zip archive", "pass the StableHLO file that it holds"),
        [0x1f, 0x8b, ..] => ("compressed with gzip", "decompress it first"),
        _ if binary && head.contains(&0) => (
            "binary data, but not MLIR bytecode",
            "for a `jax.export` result, pass its `mlir_module_serialized`, not what `serialize()` returns",
        ),
        _ => return None,
    })
}

const UTF_16: (&str, &str) = ("UTF-16 text", "save it as UTF-8");
