//! Asks a driver for the statistics and the assembly of a kernel.

use std::collections::BTreeMap;
use std::sync::Arc;

use ash::{khr, vk};

use super::adapter::{on, text};
use super::enumerate::enumerate;
use super::result::Translate;
use super::{Device, Pipeline};
use crate::error::{Result, ensure};
use crate::plan::Kernel;

/// What the driver's compiler says about a kernel, under the driver's own names.
#[derive(Debug, Default)]
pub struct KernelReport {
    pub statistics: BTreeMap<String, f64>,
    /// Its intermediate forms and its assembly.
    pub listings: BTreeMap<String, String>,
}

impl KernelReport {
    /// Builds the kernel afresh, and asks the driver about the code that it made.
    pub fn of(device: &Arc<Device>, kernel: &Kernel) -> Result<Self> {
        let adapter = &device.adapter;
        let offered = on(adapter.features.reports.pipeline_executable_info);
        ensure!(offered, Unimplemented, "{} does not report on its kernels", adapter.name);
        let flags = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR
            | vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
        let pipeline = Pipeline::with_flags(device, kernel, &[], flags)?;
        let functions = khr::pipeline_executable_properties::Device::new(&adapter.instance.raw, &device.raw);
        let executable = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline.raw);

        let mut report = Self::default();
        // SAFETY: the pipeline captured its statistics, and each one's format says which field is set.
        unsafe {
            use vk::PipelineExecutableStatisticFormatKHR as Format;
            let list = functions.fp().get_pipeline_executable_statistics_khr;
            let statistics = enumerate(|count, to| list(device.raw.handle(), &executable, count, to));
            for statistic in statistics.of("vkGetPipelineExecutableStatisticsKHR")? {
                let value = match statistic.format {
                    Format::BOOL32 => statistic.value.b32.into(),
                    Format::INT64 => statistic.value.i64 as f64,
                    Format::UINT64 => statistic.value.u64 as f64,
                    _ => statistic.value.f64,
                };
                report.statistics.insert(text(statistic.name_as_c_str()), value);
            }
        }
        const LIST: &str = "vkGetPipelineExecutableInternalRepresentationsKHR";
        // SAFETY: the pipeline captured its listings. The first call gives their sizes, and the second
        // fills buffers of those sizes.
        unsafe {
            let fill = functions.fp().get_pipeline_executable_internal_representations_khr;
            let mut listings =
                enumerate(|count, to| fill(device.raw.handle(), &executable, count, to)).of(LIST)?;
            let mut texts: Vec<_> = listings.iter().map(|listing| vec![0u8; listing.data_size]).collect();
            listings
                .iter_mut()
                .zip(&mut texts)
                .for_each(|(listing, to)| listing.p_data = to.as_mut_ptr().cast());
            let mut count = listings.len() as u32;
            fill(device.raw.handle(), &executable, &mut count, listings.as_mut_ptr()).result().of(LIST)?;
            for (listing, bytes) in listings.iter().zip(texts) {
                let content = String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned();
                report.listings.insert(text(listing.name_as_c_str()), content);
            }
        }
        Ok(report)
    }
}
