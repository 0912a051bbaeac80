//! Turns a kernel into a compute pipeline, with a driver cache of its own so that it can be saved alone.

use std::sync::Arc;

use ash::{ext, vk};
use bytes::Bytes;

use super::Device;
use super::adapter::on;
use super::enumerate::enumerate;
use super::result::Translate;
use crate::error::Result;
use crate::plan::Kernel;

pub struct Pipeline {
    /// What the driver would like back when it next builds this kernel.
    pub cache_data: Bytes,
    /// Whether the driver says that the cache data that it was given spared it the compilation.
    pub cache_hit: bool,
    pub(super) raw: vk::Pipeline,
    pub(super) layout: vk::PipelineLayout,
    set_layout: vk::DescriptorSetLayout,
    pub device: Arc<Device>,
}

impl Pipeline {
    /// `cache_data` is empty, or exactly what this very driver gave for the kernel before.
    pub fn new(device: &Arc<Device>, kernel: &Kernel, cache_data: &[u8]) -> Result<Self> {
        Self::with_flags(device, kernel, cache_data, vk::PipelineCreateFlags::empty())
    }

    pub(super) fn with_flags(
        device: &Arc<Device>,
        kernel: &Kernel,
        cache_data: &[u8],
        flags: vk::PipelineCreateFlags,
    ) -> Result<Self> {
        let mut pipeline = Self::with_layout(device, kernel)?;
        let mut parts = Parts { device, module: vk::ShaderModule::null(), cache: vk::PipelineCache::null() };
        let module = vk::ShaderModuleCreateInfo::default().code(&kernel.spirv);
        // SAFETY: the compiler made the module for this device's target, or it is from a trusted blob.
        parts.module =
            unsafe { device.raw.create_shader_module(&module, None) }.of("vkCreateShaderModule")?;
        let mut cache = vk::PipelineCacheCreateInfo::default();
        if !cache_data.is_empty() {
            cache = cache.initial_data(cache_data);
        }
        // SAFETY: the caller vouches for the data.
        parts.cache =
            unsafe { device.raw.create_pipeline_cache(&cache, None) }.of("vkCreatePipelineCache")?;

        let adapter = &device.adapter;
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(parts.module)
            .name(c"main");
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = kernel.subgroup_size {
            if on(adapter.features.subgroups.compute_full_subgroups) {
                stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
            }
            if adapter.properties.can_require_subgroup_size(&adapter.features) {
                required.required_subgroup_size = size;
                stage = stage.push_next(&mut required);
            }
        }
        let flags = flags | vk::PipelineCreateFlags::DISPATCH_BASE;
        let mut info =
            vk::ComputePipelineCreateInfo::default().flags(flags).stage(stage).layout(pipeline.layout);
        let (mut feedback, mut stage_feedback) = Default::default();
        let mut request = vk::PipelineCreationFeedbackCreateInfo::default()
            .pipeline_creation_feedback(&mut feedback)
            .pipeline_stage_creation_feedbacks(std::slice::from_mut(&mut stage_feedback));
        if adapter.features.has(ext::pipeline_creation_feedback::NAME) {
            info = info.push_next(&mut request);
        }
        // SAFETY: `info` points only to locals and live objects, and asks only for enabled features.
        let made = unsafe { device.raw.create_compute_pipelines(parts.cache, &[info], None) };
        pipeline.raw = made.map_err(|(_, result)| result).of("vkCreateComputePipelines")?[0];
        pipeline.cache_hit = !cache_data.is_empty()
            && feedback.flags.contains(vk::PipelineCreationFeedbackFlags::APPLICATION_PIPELINE_CACHE_HIT);
        let read = device.raw.fp_v1_0().get_pipeline_cache_data;
        // SAFETY: the cache is alive, and there is room for `size` bytes.
        let data =
            enumerate(|size, to: *mut u8| unsafe { read(device.raw.handle(), parts.cache, size, to.cast()) });
        pipeline.cache_data = match data {
            // The pipeline is good. It will only be compiled again in the next process.
            Err(vk::Result::INCOMPLETE) => Bytes::new(),
            data => data.of("vkGetPipelineCacheData")?.into(),
        };
        Ok(pipeline)
    }

    fn with_layout(device: &Arc<Device>, kernel: &Kernel) -> Result<Self> {
        let mut pipeline = Self {
            cache_data: Bytes::new(),
            cache_hit: false,
            raw: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            set_layout: vk::DescriptorSetLayout::null(),
            device: device.clone(),
        };
        let compute = vk::ShaderStageFlags::COMPUTE;
        let constants =
            [vk::PushConstantRange::default().stage_flags(compute).size(8 + 4 * kernel.size_count)];
        let mut info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&constants);
        if !kernel.texel_bindings.is_empty() {
            let texels = vk::DescriptorSetLayoutBinding::default()
                .descriptor_type(vk::DescriptorType::UNIFORM_TEXEL_BUFFER)
                .descriptor_count(1)
                .stage_flags(compute);
            let bindings: Vec<_> =
                (0..kernel.texel_bindings.len() as u32).map(|at| texels.binding(at)).collect();
            let set = vk::DescriptorSetLayoutCreateInfo::default()
                .flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR)
                .bindings(&bindings);
            // SAFETY: a target allows texel buffers only where push descriptors are enabled.
            pipeline.set_layout = unsafe { device.raw.create_descriptor_set_layout(&set, None) }
                .of("vkCreateDescriptorSetLayout")?;
            info = info.set_layouts(std::slice::from_ref(&pipeline.set_layout));
        }
        // SAFETY: `info` points only to locals and live objects.
        pipeline.layout =
            unsafe { device.raw.create_pipeline_layout(&info, None) }.of("vkCreatePipelineLayout")?;
        Ok(pipeline)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: unfinished commands hold their pipelines, and a null handle is ignored.
        unsafe {
            self.device.raw.destroy_pipeline(self.raw, None);
            self.device.raw.destroy_pipeline_layout(self.layout, None);
            self.device.raw.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}

/// What is needed only while a pipeline is built.
struct Parts<'a> {
    device: &'a Device,
    module: vk::ShaderModule,
    cache: vk::PipelineCache,
}

impl Drop for Parts<'_> {
    fn drop(&mut self) {
        // SAFETY: a pipeline needs neither once it is built, and a null handle is ignored.
        unsafe {
            self.device.raw.destroy_shader_module(self.module, None);
            self.device.raw.destroy_pipeline_cache(self.cache, None);
        }
    }
}
