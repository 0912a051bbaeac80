//! The labels of dispatches. Traces show them, and `Feedback::refused` names kernels by them.

use super::schedule::{Item, Loop};
use crate::ir::Location;
use crate::kernels::{Config, Group, persistent};

/// As in `tensor<8x100xf32> by map x4, 256 threads at model.py:12`.
pub fn kernel_label(group: &Group<'_>, config: &Config) -> String {
    located(format!("{} by {config}", group.graph.ty(group.outputs[0])), &group.root_node().location)
}

/// Whether some configuration of the group could have this label.
pub fn may_label(group: &Group<'_>, label: &str) -> bool {
    label.starts_with(&format!("{} by ", group.graph.ty(group.outputs[0])))
        && label.ends_with(&located(String::new(), &group.root_node().location))
}

/// Its members' labels, as in `bundle: copy & tensor<64xf32> by map x1, 64 threads`.
pub fn bundle_label(members: &[Item<'_>]) -> String {
    let label = |member: &Item<'_>| {
        member.task().map_or("copy".to_owned(), |task| kernel_label(task.group, &task.config))
    };
    format!("bundle: {}", members.iter().map(label).collect::<Vec<_>>().join(" & "))
}

pub fn loop_label(it: &Loop<'_>, config: &persistent::Config) -> String {
    located(format!("loop by {config}"), &it.location)
}

fn located(work: String, location: &Location) -> String {
    location.iter().fold(work, |work, location| format!("{work} at {location}"))
}
