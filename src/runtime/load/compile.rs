//! Runs the compiler, and runs it again while the driver refuses some kernel of the plan.

use std::sync::Arc;

use super::cache::PlanLookup;
use super::compiled::Compiled;
use super::dump::Dump;
use super::stages::{PASS_COUNT, PASSES};
use crate::compiler::{self, Feedback};
use crate::error::{Code, Result};
use crate::ir::{Digest, Program};
use crate::plan::Plan;
use crate::runtime::{Device, LogLevel, Reuse};
use crate::store::Progress;

impl Device {
    /// `reason` says why no saved plan is used.
    pub(in crate::runtime) fn compile_afresh(
        &self,
        program: &Program,
        digest: &Digest,
        reason: &str,
        progress: &Progress,
    ) -> Result<PlanLookup> {
        let compiled = self.compile_until_accepted(program, digest, progress)?;
        Ok(PlanLookup {
            compiled,
            plan: Reuse::no(reason),
            driver_cache: Reuse::no("it goes with the saved plan"),
        })
    }

    /// A driver may refuse a valid kernel. The compiler then takes simpler ones, for as long as it has any.
    /// tests/core/runtime/refusals.rs makes one do so.
    fn compile_until_accepted(
        &self,
        program: &Program,
        digest: &Digest,
        progress: &Progress,
    ) -> Result<Arc<Compiled>> {
        let mut feedback = self.tuning(program, progress)?;
        // Keeps the pipelines that the driver did build, for the next attempt.
        let mut _accepted;
        loop {
            let plan = self.run_compiler(program, digest, &feedback, progress)?;
            let pipelines = self.pipelines(&plan, &[], progress).0;
            progress.check()?;
            let (known, mut is_refused) = (feedback.refused.clone(), false);
            for dispatch in plan.dispatches() {
                let Err(cause) = &pipelines[dispatch.kernel as usize] else { continue };
                is_refused = true;
                // A lack of memory may pass, and the slower plan would stay in the disk cache.
                if cause.code == Code::ResourceExhausted || known.contains(&dispatch.label) {
                    return Err(cause.clone().context(&dispatch.label));
                }
                if feedback.refused.insert(dispatch.label.clone()) {
                    let line = format_args!(
                        "the driver refused {}; trying a simpler kernel: {cause}",
                        dispatch.label
                    );
                    self.settings().log(LogLevel::Warning, line);
                }
            }
            if !is_refused {
                return Ok(self.build(plan, &[], progress)?.0);
            }
            _accepted = pipelines;
        }
    }

    pub(super) fn run_compiler(
        &self,
        program: &Program,
        digest: &Digest,
        feedback: &Feedback,
        progress: &Progress,
    ) -> Result<Plan> {
        let stage = progress.stage(PASSES, PASS_COUNT);
        let mut dump = Dump::new(self.settings(), &program.name, digest);
        let plan = compiler::compile(program, self.target(), feedback, &mut |pass, state| {
            dump.iter_mut().for_each(|dump| dump.pass(pass, state));
            stage.advance(1)
        })?;
        dump.inspect(|dump| dump.plan(&plan, self));
        Ok(plan)
    }
}
