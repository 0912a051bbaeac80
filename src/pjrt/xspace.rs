//! Spans as an `XSpace`, the protobuf message of XLA's profiler: a plane for each device, with one line of events.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use prost::Message;
use rustc_hash::FxHashMap;

use crate::runtime::Span;

#[derive(Message)]
struct Space {
    #[prost(message, repeated, tag = "1")]
    planes: Vec<Plane>,
}

#[derive(Message)]
struct Plane {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "3")]
    lines: Vec<Line>,
    #[prost(message, repeated, tag = "4")]
    event_metadata: Vec<Entry>,
    #[prost(message, repeated, tag = "5")]
    stat_metadata: Vec<Entry>,
}

#[derive(Message)]
struct Line {
    #[prost(string, tag = "2")]
    name: String,
    /// Since 1970.
    #[prost(uint64, tag = "3")]
    timestamp_ns: u64,
    #[prost(message, repeated, tag = "4")]
    events: Vec<Event>,
}

#[derive(Message)]
struct Event {
    #[prost(uint64, tag = "1")]
    metadata_id: u64,
    #[prost(uint64, optional, tag = "2")]
    offset_ps: Option<u64>,
    #[prost(uint64, tag = "3")]
    duration_ps: u64,
    #[prost(message, repeated, tag = "4")]
    stats: Vec<Stat>,
}

#[derive(Message)]
struct Stat {
    #[prost(uint64, tag = "1")]
    metadata_id: u64,
    #[prost(string, tag = "5")]
    str_value: String,
}

/// Of a map from ids to names.
#[derive(Message)]
struct Entry {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(message, required, tag = "2")]
    value: Metadata,
}

#[derive(Message)]
struct Metadata {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
}

#[derive(Default)]
struct Names(FxHashMap<String, u64>);

impl Names {
    fn id(&mut self, name: String) -> u64 {
        let next = self.0.len() as u64 + 1;
        *self.0.entry(name).or_insert(next)
    }

    fn entries(self) -> Vec<Entry> {
        self.0.into_iter().map(|(name, id)| Entry { key: id, value: Metadata { id, name } }).collect()
    }
}

/// Each span comes with the id of its device.
pub fn encode(spans: Vec<(usize, Span)>) -> Vec<u8> {
    let mut devices = BTreeMap::<_, Vec<_>>::new();
    spans.into_iter().for_each(|(device, span)| devices.entry(device).or_default().push(span));
    Space { planes: devices.into_iter().map(plane).collect() }.encode_to_vec()
}

fn plane((device, spans): (usize, Vec<Span>)) -> Plane {
    let first = spans.iter().map(|span| span.start).min().unwrap_or_else(Instant::now);
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(first.elapsed());
    let (mut event_names, mut stat_names) = (Names::default(), Names::default());
    let event = |Span { name, start, microseconds, details }: Span| {
        let stat = |(name, value): (&String, &serde_json::Value)| Stat {
            metadata_id: stat_names.id(name.clone()),
            str_value: value.to_string(),
        };
        Event {
            metadata_id: event_names.id(name),
            offset_ps: Some((start - first).as_nanos() as u64 * 1000),
            duration_ps: (microseconds * 1e6) as u64,
            stats: details.as_object().into_iter().flatten().map(stat).collect(),
        }
    };
    let events = spans.into_iter().map(event).collect();
    Plane {
        // Viewers show a plane as a device only under a name that they know.
        name: format!("/device:GPU:{device}"),
        lines: vec![Line {
            name: "Stream #0(Vulkan)".into(),
            timestamp_ns: since_1970.as_nanos() as u64,
            events,
        }],
        event_metadata: event_names.entries(),
        stat_metadata: stat_names.entries(),
    }
}
