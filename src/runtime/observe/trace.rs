//! Writes each dispatch's time on the device as Chrome trace events, which Perfetto opens.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::error::{Result, error};
use crate::runtime::execution::{Command, Script, Slice};
use crate::store::check_file_size;

/// The file is whole JSON after every write: new events go over its closing bracket.
const ENDING: &str = "\n]\n";

/// One dispatch or copy on the device.
pub struct Span {
    pub name: String,
    pub start: Instant,
    pub microseconds: f64,
    /// An object.
    pub details: Value,
}

impl Span {
    /// Each command comes with its microseconds.
    pub(in crate::runtime) fn all(
        mut start: Instant,
        script: &Script,
        commands: &[(Command, f64)],
    ) -> Vec<Self> {
        let dispatch = |index: usize, slice: Option<Slice>| {
            let dispatch = &script.dispatches[index].0;
            let slice = slice.unwrap_or(Slice::whole(dispatch));
            let flops = slice.share(dispatch, dispatch.flops);
            let details = json!({"kernel": dispatch.kernel, "workgroups": slice.workgroups, "flops": flops});
            (dispatch.label.as_str(), details)
        };
        let describe = |command| match command {
            Command::Dispatch(index, slice) => Some(dispatch(index, Some(slice))),
            Command::Gated(index, _) => Some(dispatch(index, None)),
            Command::Copy { from: range, .. } | Command::ToMailbox(range) | Command::FromMailbox(range) => {
                Some(("copy", json!({"bytes": range.size})))
            }
            Command::Barrier => None,
        };
        let span = |&(command, microseconds): &(Command, f64)| {
            let (name, details) = describe(command)?;
            let span = Self { name: name.into(), start, microseconds, details };
            start += Duration::from_nanos((microseconds * 1e3) as u64);
            Some(span)
        };
        commands.iter().filter_map(span).collect()
    }
}

pub struct Trace {
    file: Mutex<File>,
    epoch: Instant,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Self> {
        let title = json!({"name": "process_name", "ph": "M", "pid": 0, "args": {"name": "vkpjrt"}});
        let text = format!("[\n{title}{ENDING}");
        let file = check_file_size(text.len() as u64).and_then(|()| File::create(path));
        let file = file.and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
        let file = file
            .map_err(|cause| error!(InvalidArgument, "cannot write the trace {}: {cause}", path.display()))?;
        Ok(Self { file: Mutex::new(file), epoch: Instant::now() })
    }

    pub fn add(&self, device: &str, spans: &[Span]) -> Result<()> {
        let mut text = String::new();
        for Span { name, start, microseconds, details } in spans {
            let time = (*start - self.epoch).as_secs_f64() * 1e6;
            let event = json!({"name": name, "ph": "X", "ts": time, "dur": microseconds, "pid": 0, "tid": device, "args": details});
            text += &format!(",\n{event}");
        }
        self.append(&(text + ENDING)).map_err(|cause| error!(Unknown, "cannot write the trace: {cause}"))
    }

    fn append(&self, text: &str) -> io::Result<()> {
        let mut file = self.file.lock();
        let start = file.seek(SeekFrom::End(-(ENDING.len() as i64)))?;
        check_file_size(start + text.len() as u64)?;
        file.write_all(text.as_bytes())
    }
}
