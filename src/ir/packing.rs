//! How elements of 2 or 4 bits share bytes on a device. On the host each has a byte of its own.
//!
//! The first element takes a byte's lowest bits: the host's `i4` bytes `01 02 03` are the device's `21 03`.
//! The bits after the last element mean nothing.

use serde::{Deserialize, Serialize};

use super::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Packing {
    /// The device has the host's bytes.
    None,
    TwoToAByte,
    FourToAByte,
}

impl Packing {
    pub fn of(element: Element) -> Self {
        match element.bits() {
            2 => Self::FourToAByte,
            4 => Self::TwoToAByte,
            _ => Self::None,
        }
    }

    /// How many of the host's bytes make one of the device's.
    pub fn ratio(self) -> usize {
        match self {
            Self::None => 1,
            Self::TwoToAByte => 2,
            Self::FourToAByte => 4,
        }
    }

    pub fn device_bytes(self, host_bytes: u64) -> u64 {
        host_bytes.div_ceil(self.ratio() as u64)
    }

    pub fn pack(self, host: &[u8], device: &mut [u8]) {
        debug_assert_eq!(device.len() as u64, self.device_bytes(host.len() as u64));
        match self {
            Self::None => device.copy_from_slice(host),
            Self::TwoToAByte => pack::<2>(host, device),
            Self::FourToAByte => pack::<4>(host, device),
        }
    }

    pub fn unpack(self, device: &[u8], host: &mut [u8]) {
        debug_assert_eq!(device.len() as u64, self.device_bytes(host.len() as u64));
        match self {
            Self::None => host.copy_from_slice(device),
            Self::TwoToAByte => unpack::<2>(device, host),
            Self::FourToAByte => unpack::<4>(device, host),
        }
    }
}

fn pack<const RATIO: usize>(host: &[u8], device: &mut [u8]) {
    let (bits, mask) = (8 / RATIO, u8::MAX >> (8 - 8 / RATIO));
    let join = |elements: &[u8]| elements.iter().rev().fold(0, |byte, element| byte << bits | element & mask);
    let (wholes, rest) = host.as_chunks::<RATIO>();
    device.iter_mut().zip(wholes).for_each(|(byte, elements)| *byte = join(elements));
    if let Some(last) = device.get_mut(wholes.len()) {
        *last = join(rest);
    }
}

fn unpack<const RATIO: usize>(device: &[u8], host: &mut [u8]) {
    let (bits, mask) = (8 / RATIO, u8::MAX >> (8 - 8 / RATIO));
    let split = |byte: u8| std::array::from_fn::<_, RATIO, _>(|place| byte >> (place * bits) & mask);
    let (wholes, rest) = host.as_chunks_mut::<RATIO>();
    wholes.iter_mut().zip(device).for_each(|(elements, &byte)| *elements = split(byte));
    if let Some(&last) = device.get(wholes.len()) {
        rest.copy_from_slice(&split(last)[..rest.len()]);
    }
}
