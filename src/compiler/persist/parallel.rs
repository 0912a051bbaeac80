//! What the kernel of a parallel loop needs: results that are only updated, and temporaries for each workgroup.

use std::collections::BTreeMap;

use crate::compiler::schedule::{Buffer, Loop, Role};
use crate::ir::Op;
use crate::kernels::persistent::Parallel;
use crate::kernels::stage::Stage;
use crate::kernels::{BufferId, Copies};

/// A workgroup's place in the copies is a 32-bit offset.
const MOST_BYTES_OF_COPIES: u64 = 1 << 27;
/// No two workgroups write one cache line.
const COPY_ALIGNMENT: u64 = 128;

/// `None` unless each result is updated in place.
pub fn of(it: &Loop<'_>, buffers: &[Buffer]) -> Option<Parallel> {
    let is_result = |buffer: BufferId| it.state[1..].contains(&buffer);
    let leaves_others_alone = |stage: &Stage<'_>| match *stage {
        Stage::Task(task) => {
            let is_update = matches!(task.group.root_node().op, Op::Update(_));
            !task.read().any(is_result) && (is_update || !task.written().any(is_result))
        }
        Stage::Copy { from, to, .. } => !is_result(from) && !is_result(to),
        Stage::Loop(_) | Stage::Case { .. } => true,
    };
    it.as_stage(buffers)?.walk().into_iter().all(leaves_others_alone).then_some(())?;
    Some(Parallel { workgroups: it.trips?.try_into().ok()?, counter: it.state[0], copies: BTreeMap::new() })
}

pub fn copy_for_each_workgroup(
    parallel: &mut Parallel,
    originals: impl Iterator<Item = BufferId>,
    buffers: &mut Vec<Buffer>,
) -> Option<()> {
    for original in originals {
        let stride = buffers[original.0].bytes.next_multiple_of(COPY_ALIGNMENT);
        let bytes = Some(stride * u64::from(parallel.workgroups)).filter(|&it| it <= MOST_BYTES_OF_COPIES)?;
        parallel
            .copies
            .insert(original, Copies { buffer: BufferId(buffers.len()), bytes, stride: stride as u32 });
        buffers.push(Buffer { bytes, role: Role::Temporary });
    }
    Some(())
}
