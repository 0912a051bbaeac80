//! The quick, seeded counterparts of the fuzz targets for weights files and options.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use vkpjrt::error::{Code, Result};
use vkpjrt::pjrt::compile_options::Assignment;
use vkpjrt::runtime::*;

use super::common::*;
use crate::stablehlo_reading::seeded;

/// Any input may be refused, but only for a reason that lies in the input.
fn accepted<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert_ne!(error.code, Code::Internal, "{error}")).ok()
}

#[test]
fn a_damaged_weights_file_gives_an_error_or_its_own_bytes() {
    let (_, device) = open(&[]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let data: Vec<u8> = (0..24).collect();
    write_safetensors(file.path(), 0, &[("a", "F32", &[2, 3], &data), ("b", "I8", &[0, 7], &[])]);
    let whole = std::fs::read(&file).unwrap();
    let buffers = std::cell::Cell::new(0);
    let edits = prop::collection::vec((any::<Index>(), select(&b"0123456789-,[]\"\0\xff"[..])), 1..3);
    let outcome = TestRunner::new(seeded(1000)).run(&edits, |edits| {
        let mut bytes = whole.clone();
        edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        let Some(weights) = accepted(Weights::open(file.path())) else { return Ok(()) };
        for name in weights.names() {
            if let Some(buffer) = accepted(Buffer::from_weights(&device, &weights, name)) {
                prop_assert!(bytes.ends_with(&buffer.to_vec().unwrap()));
                buffers.set(buffers.get() + 1);
            }
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(buffers.get() > 0);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn damaged_compile_options(id in 0..i64::MAX, place: Index, byte: u8, kept: Index) {
        let field = |tag: u8, content: Vec<u8>| [vec![tag << 3 | 2, content.len() as u8], content].concat();
        let assignment = Assignment { grid: vkpjrt::ir::Grid::ONE_DEVICE, device_ids: vec![id] };
        let mut options = field(3, field(9, assignment.encode()));
        prop_assert_eq!(Assignment::of(&options).unwrap(), assignment);
        accepted(Assignment::of(&options[..kept.index(options.len())]));
        *place.get_mut(&mut options) = byte;
        accepted(Assignment::of(&options));
    }

    #[test]
    fn a_setting_takes_a_value_or_is_named(
        name in select(Settings::names().collect::<Vec<_>>()),
        value in "[-+ ]?[0-9]{0,22}[KMGTk,.é]?[0-9]?",
    ) {
        if let Err(error) = Settings::default().set(name, &value) {
            prop_assert!(error.code == Code::InvalidArgument && error.message.contains(name), "{error}");
        }
    }
}
