//! Reads the UUID and the extent of the code from the start of a 64-bit Mach-O image.

use super::Library;

const HEADER_BYTES: usize = 32;
const MH_MAGIC_64: usize = 0xfeed_facf;
const LC_SEGMENT_64: usize = 0x19;
const LC_UUID: usize = 0x1b;

pub fn size_with_commands(header: &[u8; HEADER_BYTES]) -> Option<usize> {
    (word(header, 0)? == MH_MAGIC_64).then_some(HEADER_BYTES + word(header, 20)?)
}

/// `start` is the header and the load commands of an image that is loaded at the address.
pub fn describe(start: &[u8], address: usize) -> Option<Library> {
    let mut library = Library { segments: Vec::new(), build_id: None };
    let mut commands = start.get(HEADER_BYTES..)?;
    for _ in 0..word(start, 16)? {
        // Each starts with its kind and its size.
        let (command, rest) = commands.split_at_checked(word(commands, 4)?)?;
        match word(command, 0)? {
            LC_UUID => library.build_id = Some(command.get(8..24)?.to_vec()),
            // This segment starts with the header, and holds all the code.
            LC_SEGMENT_64 if command.get(8..)?.starts_with(b"__TEXT\0") => {
                let size = u64::from_le_bytes(*command.get(32..)?.first_chunk()?);
                library.segments.push(address..address + size as usize);
            }
            _ => {}
        }
        commands = rest;
    }
    Some(library)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(values: &[u32]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    fn segment(name: &[u8; 6], size: u32) -> Vec<u8> {
        [&words(&[0x19, 72])[..], name, &[0; 18], &words(&[size]), &[0; 36]].concat()
    }

    #[test]
    fn the_uuid_and_the_code_are_found() {
        let header = words(&[0xfeed_facf, 0x0100_000c, 0, 6, 3, 72 + 72 + 24, 0, 0]);
        let uuid = [words(&[0x1b, 24]), (1..=16).collect()].concat();
        let image = [header, segment(b"__TEXT", 0x4000), segment(b"__DATA", 0x8000), uuid].concat();
        assert_eq!(size_with_commands(image.first_chunk().unwrap()), Some(image.len()));
        assert_eq!(size_with_commands(&[0; HEADER_BYTES]), None);

        let library = describe(&image, 0x10000).unwrap();
        assert_eq!(library.build_id, Some((1..=16).collect()));
        assert_eq!(
            [0xffff, 0x10000, 0x13fff, 0x14000].map(|at| library.contains(at)),
            [false, true, true, false]
        );
        assert!((0..image.len()).all(|length| describe(&image[..length], 0).is_none()));
    }
}
