//! PJRT's calling convention, written once.
//!
//! Every function takes one struct that starts with its own size, and returns an error or null. A
//! host's struct may be shorter or longer than ours, so a function works on a copy: fields that the
//! host lacks read as zero, and what is written to them is dropped.
//!
//! The `In` types cannot be built in Rust. They only ever hold what a host passed, which is why
//! reading through them is safe.

use std::mem::MaybeUninit;

use bytes::Bytes;

use super::error::{Failure, report};
use crate::boundary::{array, give, guard, required};
use crate::error::{Result, ensure, error};

/// Defines PJRT functions. The parameters are the fields of the header's `_Args` struct, in order,
/// and the body sees each as a `&mut`. A slice stands for a pointer and the length that follows it.
macro_rules! calls {
    ($(fn $name:ident($($field:ident: $ty:ty),* $(,)?) $body:block)*) => {
        $crate::pjrt::abi::bare_calls!($(fn $name(_extension_start: *const (), $($field: $ty),*) $body)*);
    };
}

/// The same for a few extensions' functions, whose structs have no `extension_start`.
macro_rules! bare_calls {
    ($(fn $name:ident($($field:ident: $ty:ty),* $(,)?) $body:block)*) => {$(
        $crate::pjrt::abi::structs!(
            struct $name {
                _struct_size: usize,
                $($field: $ty),*
            }
        );

        impl $crate::pjrt::abi::Call for $name {
            fn run(&mut self) -> $crate::error::Result<()> {
                let Self { $($field,)* .. } = self;
                $body
                Ok(())
            }
        }
    )*};
}

/// Declares C structs, each with the [`Layout`] that a test compares with the header.
macro_rules! structs {
    ($($(#[$meta:meta])* struct $name:ident { $($field:ident: $ty:ty),* $(,)? })*) => {$(
        $(#[$meta])*
        #[repr(C)]
        pub struct $name { $(pub(super) $field: $ty),* }

        impl $crate::pjrt::abi::Declared for $name {
            const LAYOUT: $crate::pjrt::abi::Layout = $crate::pjrt::abi::Layout {
                name: stringify!($name),
                fields: &[$($crate::pjrt::abi::Field {
                    name: stringify!($field),
                    offset: std::mem::offset_of!($name, $field),
                    size: size_of::<$ty>(),
                }),*],
            };
        }
    )*};
}

pub(super) use {bare_calls, calls, structs};

pub struct Layout {
    pub name: &'static str,
    pub fields: &'static [Field],
}

pub struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

impl Layout {
    /// The header's `_STRUCT_SIZE`, which leaves out the padding after the last field.
    pub const fn size(&self) -> usize {
        let last = &self.fields[self.fields.len() - 1];
        last.offset + last.size
    }
}

pub trait Declared: Sized {
    const LAYOUT: Layout;
    const SIZE: usize = Self::LAYOUT.size();
}

pub trait Call: Declared {
    fn run(&mut self) -> Result<()>;
}

pub(super) type Function = unsafe extern "C" fn(*mut u8) -> *mut Failure;

/// What the table holds for the function `C`.
///
/// # Safety
/// `arguments` is null or points to the header's struct for `C`, filled in as the header says.
pub(super) unsafe extern "C" fn enter<C: Call>(arguments: *mut u8) -> *mut Failure {
    report(guard(|| {
        // SAFETY: the caller's promise. The copy is never dropped, so it frees no handle by itself.
        unsafe {
            let (mut copy, size) = copy_sized::<C>(arguments)?;
            let outcome = copy.assume_init_mut().run();
            arguments.copy_from_nonoverlapping(copy.as_ptr().cast(), size);
            outcome
        }
    }))
}

/// Our version of a struct that starts with its size, and how many bytes of it the host has.
///
/// # Safety
/// `source` is null or points to as many bytes as its first word says.
pub(super) unsafe fn copy_sized<T: Declared>(source: *const u8) -> Result<(MaybeUninit<T>, usize)> {
    let name = T::LAYOUT.name;
    ensure!(!source.is_null(), InvalidArgument, "the struct for PJRT_{name} is null");
    // SAFETY: the caller's promise.
    let size = match unsafe { source.cast::<usize>().read_unaligned() } {
        // Older headers, such as 0.54, have this struct's last member but leave it out of the size.
        stated if name == "Plugin_Attributes" && stated == T::SIZE - size_of::<usize>() => T::SIZE,
        // XLA leaves the size of these unset.
        _ if name.starts_with("Profiler_") => T::SIZE,
        stated => stated.min(T::SIZE),
    };
    ensure!(size >= 2 * size_of::<usize>(), InvalidArgument, "PJRT_{name} has a struct_size of {size}");
    // Half a pointer is worse than none.
    let ends = T::LAYOUT.fields.iter().map(|field| field.offset + field.size);
    let size = ends.take_while(|&end| end <= size).last().unwrap_or(0);
    let mut copy = MaybeUninit::<T>::zeroed();
    // SAFETY: both have at least `size` bytes.
    unsafe { copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(source, size) };
    Ok((copy, size))
}

/// A handle or a struct that the host lends for the call.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> In<T> {
    pub(super) fn get(&self) -> Result<&T> {
        let name = std::any::type_name::<T>();
        required(self.optional(), name.rsplit_once("::").map_or(name, |(_, last)| last))
    }

    pub(super) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub(super) fn optional(&self) -> Option<&T> {
        // SAFETY: the host passed this pointer as a live `T`.
        unsafe { self.0.as_ref() }
    }

    /// For a pointer to `length` values, where the length does not follow it in the struct.
    ///
    /// # Safety
    /// `length` is the one that the header names for this pointer.
    pub(super) unsafe fn array(&self, length: usize, name: &str) -> Result<&[T]> {
        // SAFETY: the caller's promise.
        unsafe { array(self.0, length, name) }
    }
}

/// An array that the host lends for the call.
#[repr(C)]
pub struct InSlice<T> {
    start: *const T,
    length: usize,
}

impl<T> InSlice<T> {
    pub(super) fn get(&self, name: &str) -> Result<&[T]> {
        // SAFETY: the host passed this pointer with this length.
        unsafe { array(self.start, self.length, name) }
    }
}

impl InSlice<u8> {
    pub(super) fn text(&self, name: &str) -> Result<&str> {
        str::from_utf8(self.get(name)?).map_err(|_| error!(InvalidArgument, "`{name}` is not UTF-8"))
    }
}

/// An address that we show the host and never follow ourselves.
#[repr(transparent)]
pub struct Shown<T>(pub(super) *const T);

// SAFETY: nothing is read or written through it on our side.
unsafe impl<T> Send for Shown<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shown<T> {}

/// An array that we show the host. It lives as long as the object that was asked about.
#[repr(C)]
pub struct OutSlice<T> {
    pub(super) start: Shown<T>,
    pub(super) length: usize,
}

impl<T> OutSlice<T> {
    pub(super) fn new(values: &[T]) -> Self {
        Self { start: Shown(values.as_ptr()), length: values.len() }
    }

    pub(super) fn show(&mut self, values: &(impl AsRef<[T]> + ?Sized)) {
        *self = Self::new(values.as_ref());
    }
}

/// Bytes that the host frees: their address and length, their owner, and the owner's deleter.
#[repr(C)]
pub struct OutBytes {
    bytes: OutSlice<u8>,
    owner: *mut Bytes,
    deleter: Option<extern "C" fn(Option<Box<Bytes>>)>,
}

impl OutBytes {
    pub(super) fn give(&mut self, bytes: Bytes) {
        extern "C" fn delete(_owner: Option<Box<Bytes>>) {}
        *self = Self { bytes: OutSlice::new(&bytes), owner: give(bytes), deleter: Some(delete) };
    }
}

/// A C `bool`. Unlike Rust's, it may hold whatever the host left in an output field.
#[repr(transparent)]
pub struct Flag(u8);

impl Flag {
    pub(super) fn set(&mut self, value: bool) {
        self.0 = value.into();
    }
}
