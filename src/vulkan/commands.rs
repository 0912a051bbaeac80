//! Records command buffers. Each ends in a barrier, so its writes reach the host and its queue's later work.

use std::slice;
use std::sync::Arc;

use ash::vk;
use smallvec::SmallVec;

use super::result::Translate;
use super::{Device, Pipeline, QueueKind, Region, Timestamps, Writable};
use crate::error::Result;
use crate::plan::MAX_TEXEL_BUFFERS;

/// Lavapipe keeps a copy's size in a signed 32-bit integer, and crashes on a larger one. The long form of
/// `an_array_may_be_as_large_as_a_buffer`, in tests/core/runtime/large_arrays.rs, makes such a copy.
const MAX_COPY_BYTES: u64 = 1 << 30;

/// A command buffer with a pool to itself, so that `&mut` is all the synchronization that it needs.
pub struct Commands {
    pub(super) raw: vk::CommandBuffer,
    pool: vk::CommandPool,
    kind: QueueKind,
    device: Arc<Device>,
}

impl Commands {
    pub fn new(device: &Arc<Device>, kind: QueueKind) -> Result<Self> {
        let info =
            vk::CommandPoolCreateInfo::default().queue_family_index(device.adapter.families.place(kind).0);
        // SAFETY: the device has that queue family.
        let pool = unsafe { device.raw.create_command_pool(&info, None) }.of("vkCreateCommandPool")?;
        let mut commands = Self { raw: vk::CommandBuffer::null(), pool, kind, device: device.clone() };
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        // SAFETY: nothing else knows the pool.
        commands.raw =
            unsafe { device.raw.allocate_command_buffers(&info) }.of("vkAllocateCommandBuffers")?[0];
        Ok(commands)
    }

    /// Replaces the commands. If they are `repeated`, they may be submitted again before they finish.
    pub fn record(&mut self, repeated: bool, record: impl FnOnce(&mut Recorder) -> Result<()>) -> Result<()> {
        let device = &self.device.raw;
        let mut info = vk::CommandBufferBeginInfo::default();
        if repeated {
            info = info.flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        }
        // SAFETY: unfinished commands are held elsewhere, so `&mut self` shows that these are not pending.
        unsafe {
            device
                .reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty())
                .of("vkResetCommandPool")?;
            device.begin_command_buffer(self.raw, &info).of("vkBeginCommandBuffer")?;
        }
        let mut recorder = Recorder {
            device: &self.device,
            raw: self.raw,
            kind: self.kind,
            bound: vk::Pipeline::null(),
            has_new_counts: false,
        };
        let recorded = record(&mut recorder);
        recorder.expect_indirect_reads();
        recorder.barrier_towards(
            vk::PipelineStageFlags::HOST,
            vk::AccessFlags::HOST_READ | vk::AccessFlags::HOST_WRITE,
        );
        // SAFETY: the buffer is being recorded.
        recorded.and(unsafe { device.end_command_buffer(self.raw) }.of("vkEndCommandBuffer"))
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        // SAFETY: unfinished commands are held, so these are not pending.
        unsafe { self.device.raw.destroy_command_pool(self.pool, None) };
    }
}

pub struct Recorder<'a> {
    device: &'a Device,
    raw: vk::CommandBuffer,
    kind: QueueKind,
    bound: vk::Pipeline,
    /// Whether the next barrier must reach the stage that reads workgroup counts. That stalls a GPU's front end.
    has_new_counts: bool,
}

#[derive(Clone, Copy)]
pub enum Workgroups<'a> {
    /// That many along each axis, numbered from `first`.
    Direct { first: [u32; 3], counts: [u32; 3] },
    /// As many as three words of memory say when the dispatch starts.
    Indirect(Region<'a>),
}

impl Recorder<'_> {
    pub fn dispatch<'a>(
        &mut self,
        pipeline: &Pipeline,
        table: Region,
        sizes: &[u32],
        texels: impl Iterator<Item = Region<'a>>,
        workgroups: Workgroups,
    ) -> Result<()> {
        let views: SmallVec<[_; MAX_TEXEL_BUFFERS]> = texels.map(Region::texels).collect::<Result<_>>()?;
        let write =
            vk::WriteDescriptorSet::default().descriptor_type(vk::DescriptorType::UNIFORM_TEXEL_BUFFER);
        let writes: SmallVec<[_; MAX_TEXEL_BUFFERS]> = (0..)
            .zip(&views)
            .map(|(binding, view)| write.dst_binding(binding).texel_buffer_view(slice::from_ref(view)))
            .collect();
        let (device, compute) = (&self.device.raw, vk::PipelineBindPoint::COMPUTE);
        let sizes = sizes.iter().flat_map(|size| size.to_ne_bytes());
        let constants: SmallVec<[u8; 128]> = table.address().to_ne_bytes().into_iter().chain(sizes).collect();
        // SAFETY: the buffer is being recorded, the views are those of the pipeline's layout, and every
        // pipeline allows a first workgroup.
        unsafe {
            if std::mem::replace(&mut self.bound, pipeline.raw) != pipeline.raw {
                device.cmd_bind_pipeline(self.raw, compute, pipeline.raw);
            }
            if !writes.is_empty() {
                self.device.push_descriptors.cmd_push_descriptor_set(
                    self.raw,
                    compute,
                    pipeline.layout,
                    0,
                    &writes,
                );
            }
            device.cmd_push_constants(
                self.raw,
                pipeline.layout,
                vk::ShaderStageFlags::COMPUTE,
                0,
                &constants,
            );
            match workgroups {
                Workgroups::Direct { first: [0, 0, 0], counts: [x, y, z] } => {
                    device.cmd_dispatch(self.raw, x, y, z)
                }
                Workgroups::Direct { first: [left, top, front], counts: [x, y, z] } => {
                    device.cmd_dispatch_base(self.raw, left, top, front, x, y, z)
                }
                Workgroups::Indirect(counts) => {
                    device.cmd_dispatch_indirect(self.raw, counts.buffer.raw, counts.offset)
                }
            }
        }
        Ok(())
    }

    pub fn copy(&mut self, from: Region, Writable(to): Writable, size: u64) {
        for done in (0..size).step_by(MAX_COPY_BYTES as usize) {
            let size = MAX_COPY_BYTES.min(size - done);
            let range = vk::BufferCopy { src_offset: from.offset + done, dst_offset: to.offset + done, size };
            // SAFETY: the buffer is being recorded, and callers keep the ranges apart and in bounds.
            unsafe { self.device.raw.cmd_copy_buffer(self.raw, from.buffer.raw, to.buffer.raw, &[range]) };
        }
    }

    /// Writes whole words, so up to three bytes past the size, which are a block's padding.
    pub fn zero(&mut self, Writable(to): Writable, size: u64) {
        if size > 0 {
            // SAFETY: the buffer is being recorded, and callers start on a word and stay in bounds.
            unsafe {
                self.device.raw.cmd_fill_buffer(
                    self.raw,
                    to.buffer.raw,
                    to.offset,
                    size.next_multiple_of(4),
                    0,
                )
            };
        }
    }

    /// Makes the next barrier cover indirect dispatches, whose counts the commands so far may have written.
    pub fn expect_indirect_reads(&mut self) {
        self.has_new_counts = self.kind == QueueKind::Compute;
    }

    pub fn barrier(&mut self) {
        self.barrier_towards(vk::PipelineStageFlags::empty(), vk::AccessFlags::empty());
    }

    fn barrier_towards(&mut self, mut more_stages: vk::PipelineStageFlags, mut more_access: vk::AccessFlags) {
        // A later write need not name that stage: to wait for compute shaders is to wait for the stages before.
        if std::mem::take(&mut self.has_new_counts) {
            more_stages |= vk::PipelineStageFlags::DRAW_INDIRECT;
            more_access |= vk::AccessFlags::INDIRECT_COMMAND_READ;
        }
        let mut stages = vk::PipelineStageFlags::TRANSFER;
        let (mut writes, mut reads) = (vk::AccessFlags::TRANSFER_WRITE, vk::AccessFlags::TRANSFER_READ);
        if self.kind == QueueKind::Compute {
            stages |= vk::PipelineStageFlags::COMPUTE_SHADER;
            writes |= vk::AccessFlags::SHADER_WRITE;
            reads |= vk::AccessFlags::SHADER_READ;
        }
        let barrier = [vk::MemoryBarrier::default()
            .src_access_mask(writes)
            .dst_access_mask(reads | writes | more_access)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the buffer is being recorded, on a queue that has these stages.
        unsafe {
            self.device.raw.cmd_pipeline_barrier(
                self.raw,
                stages,
                stages | more_stages,
                flags,
                &barrier,
                &[],
                &[],
            );
        }
    }

    /// Notes when all the commands so far have finished. Index zero comes first, and clears the others.
    pub fn timestamp(&mut self, timestamps: &Timestamps, index: u32) {
        let device = &self.device.raw;
        // SAFETY: the buffer is being recorded, the queue has timestamps, and callers stay within the pool.
        unsafe {
            if index == 0 {
                device.cmd_reset_query_pool(self.raw, timestamps.raw, 0, timestamps.count);
            }
            device.cmd_write_timestamp(
                self.raw,
                vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                timestamps.raw,
                index,
            );
        }
    }
}
