//! Writes each dispatch's time on the device as Chrome trace events, which Perfetto opens.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;

use crate::error::{Result, error};
use crate::runtime::execution::{Command, Script, Slice};

/// The file is whole JSON after every write: new events go over its closing bracket.
const ENDING: &str = "\n]\n";

pub struct Trace {
    file: Mutex<File>,
    epoch: Instant,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Self> {
        let title = json!({"name": "process_name", "ph": "M", "pid": 0, "args": {"name": "vkpjrt"}});
        let file = File::create(path).and_then(|mut file| write!(file, "[\n{title}{ENDING}").map(|()| file));
        let file = file
            .map_err(|cause| error!(InvalidArgument, "cannot write the trace {}: {cause}", path.display()))?;
        Ok(Self { file: Mutex::new(file), epoch: Instant::now() })
    }

    /// Each command comes with its microseconds.
    pub fn add(
        &self,
        device: &str,
        start: Instant,
        script: &Script,
        commands: &[(Command, f64)],
    ) -> Result<()> {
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
        let mut time = (start - self.epoch).as_secs_f64() * 1e6;
        let mut text = String::new();
        for &(command, duration) in commands {
            let Some((name, args)) = describe(command) else { continue };
            let event = json!({"name": name, "ph": "X", "ts": time, "dur": duration, "pid": 0, "tid": device, "args": args});
            text += &format!(",\n{event}");
            time += duration;
        }
        self.append(&(text + ENDING)).map_err(|cause| error!(Unknown, "cannot write the trace: {cause}"))
    }

    fn append(&self, text: &str) -> io::Result<()> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::End(-(ENDING.len() as i64)))?;
        file.write_all(text.as_bytes())
    }
}
