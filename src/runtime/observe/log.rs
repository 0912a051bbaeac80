//! Messages for the host: to its callback, or to standard error if it asked for them there.

use std::fmt::Arguments;
use std::io::Write;
use std::sync::Arc;

use crate::runtime::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum LogLevel {
    Warning = 1,
    Info = 2,
    Debug = 3,
}

pub type LogCallback = Arc<dyn Fn(LogLevel, &str) + Send + Sync>;

impl Settings {
    pub(in crate::runtime) fn log(&self, level: LogLevel, message: Arguments) {
        let default = self.log_callback.as_ref().map(|_| LogLevel::Info);
        if Some(level) > self.log.unwrap_or(default) {
            return;
        }
        match &self.log_callback {
            Some(callback) => callback(level, &message.to_string()),
            None => _ = writeln!(std::io::stderr(), "vkpjrt: {message}"),
        }
    }
}
