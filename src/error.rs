//! The one error type. Both front doors hand its code and message to the caller.

use std::fmt::Display;

/// What kind of failure it was. The values are PJRT's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Code {
    Cancelled = 1,
    Unknown = 2,
    InvalidArgument = 3,
    NotFound = 5,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Unimplemented = 12,
    Internal = 13,
    Unavailable = 14,
    DataLoss = 15,
    // Only a PJRT host's own events and callbacks fail with the rest.
    DeadlineExceeded = 4,
    AlreadyExists = 6,
    Aborted = 10,
    OutOfRange = 11,
    Unauthenticated = 16,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Puts what was being done in front of the cause.
    #[must_use]
    pub fn context(self, doing: impl Display) -> Self {
        Self::new(self.code, format!("{doing}: {}", self.message))
    }

    /// Puts a place in the user's source, if there is one, in front of the cause.
    #[must_use]
    pub fn at(self, location: &Option<impl Display>) -> Self {
        location.iter().fold(self, Self::context)
    }
}

/// Makes an [`Error`] from a [`Code`]'s name and a format string.
macro_rules! error {
    ($code:ident, $($format:tt)+) => {
        $crate::error::Error::new($crate::error::Code::$code, format!($($format)+))
    };
}

/// Returns an error.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

/// Returns an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure, error};
