//! Candidates for a pass of a Fourier transform, and how long a pass may be.
//!
//! On a GPU, rows of 1,024 are `16x8x8`, two rows to 128 threads. A thread with fewer registers gets `8x8x4x4`.

use super::fit::most_registers;
use super::{Candidate, Problem};
use crate::ir::{Element, FftPass, NodeId, Op, PassForm};
use crate::kernels::Template;
use crate::kernels::fft::{Config, Layout};
use crate::target::{Family, Target};

/// Large butterflies save trips through memory but take long to compile, so only this many points get them.
const MANY_POINTS: usize = 1 << 16;
/// A prime butterfly takes the square of its length in instructions. Bluestein's method needs the least of these.
const LARGEST_PRIME: usize = 61;
const USUAL_PRIME: usize = 31;
const LEAST_PRIME: usize = 5;
const MOST_SHARED_BYTES: usize = 64 << 10;
/// Of strided lines, a workgroup takes neighbours that fill a sector of memory, and better a cache line.
const SECTOR_BYTES: usize = 32;
const CACHE_LINE_BYTES: usize = 128;
/// What a workgroup aims for: threads on a GPU, and on a CPU enough points to be worth starting.
const GPU_THREADS: usize = 128;
const CPU_POINTS: usize = 1024;

pub struct FftLimits {
    /// The most points in a butterfly whose points and results all stay in registers.
    longest_butterfly: usize,
    point_bytes: usize,
    shared_points: usize,
}

impl FftLimits {
    pub fn of(target: &Target, element: Element) -> Self {
        let point_bytes = 2 * element.bytes();
        Self {
            longest_butterfly: most_registers(target) / (5 * element.bytes() / 4),
            point_bytes,
            shared_points: (target.capabilities.shared_memory_bytes as usize).min(MOST_SHARED_BYTES)
                / point_bytes,
        }
    }

    /// The largest factor of a pass's length, for data of this many points.
    pub fn largest_prime(&self, points: usize) -> usize {
        self.longest_butterfly
            .clamp(LEAST_PRIME, if points >= MANY_POINTS { LARGEST_PRIME } else { USUAL_PRIME })
    }

    /// The longest pass whose lines are contiguous in memory, or are not.
    pub fn longest(&self, is_contiguous: bool) -> usize {
        self.shared_points / self.fewest_lines(is_contiguous)
    }

    fn fewest_lines(&self, is_contiguous: bool) -> usize {
        if is_contiguous { 1 } else { SECTOR_BYTES / self.point_bytes }
    }
}

/// The fewest factors, about equal and largest first, that are each prime or at most `most`.
/// `None` if the number has a larger prime factor than that given.
pub fn even_factors(number: usize, most: usize, largest_prime: usize) -> Option<Vec<usize>> {
    let (mut primes, mut rest) = (Vec::new(), number);
    for factor in 2..=largest_prime {
        while rest.is_multiple_of(factor) {
            primes.push(factor);
            rest /= factor;
        }
    }
    (1..=primes.len()).filter(|_| rest == 1).find_map(|count| {
        let mut factors = vec![1; count];
        for prime in primes.iter().rev() {
            *factors.iter_mut().min()? *= prime;
        }
        factors.sort_unstable_by(|a, b| b.cmp(a));
        factors.iter().all(|factor| *factor <= most || primes.contains(factor)).then_some(factors)
    })
}

impl Problem<'_> {
    pub fn fft_candidates(self, node: NodeId) -> Vec<Candidate> {
        let node = self.group.graph.node(node);
        let (&Op::FftPass(pass), ty) = (&node.op, &node.types[0]) else {
            unreachable!("{node} is not a pass")
        };
        let (limits, lines) = (FftLimits::of(self.target, ty.element), pass.lines(ty.count()));
        let largest = match self.target.family {
            // A convolution goes through each stage twice.
            Family::Cpu if lines * pass.length >= 8 * MANY_POINTS && pass.form == PassForm::Convolution => 64,
            Family::Cpu if lines * pass.length >= MANY_POINTS => 32,
            // Several threads share a contiguous line, so that they fill a sector.
            Family::Gpu if pass.is_contiguous()[1] => (pass.length / 4).clamp(4, 16),
            _ => 16,
        };
        let plans = [largest, largest.min(8), 4].map(|most| even_factors(pass.length, most, LARGEST_PRIME));
        plans.iter().flatten().map(|radices| self.fft_candidate(pass, lines, radices, &limits)).collect()
    }

    fn fft_candidate(
        self,
        pass: FftPass,
        all_lines: usize,
        radices: &[usize],
        limits: &FftLimits,
    ) -> Candidate {
        let (mut config, is_contiguous) = (Config::new(radices), pass.is_contiguous()[1]);
        let stages = match pass.form {
            PassForm::Plain if radices.len() == 1 => {
                return self.streaming(Template::Fft(config), self.workgroup_size(all_lines));
            }
            PassForm::Plain => radices.len(),
            PassForm::Real => radices.len() + 1,
            PassForm::Convolution => 2 * radices.len() - 1,
        };
        let (butterflies, fewest) = (pass.length / radices[0], limits.fewest_lines(is_contiguous));
        if fewest * config.pitch() > limits.shared_points {
            let has_conflicts = !self.on_cpu() && pass.length.is_power_of_two();
            config.layout = if has_conflicts { Layout::Swizzled } else { Layout::Dense };
        }
        let usual = match self.target.family {
            Family::Cpu => CPU_POINTS.div_ceil(pass.length).next_power_of_two(),
            Family::Gpu => GPU_THREADS / butterflies,
        };
        let wanted = usual.max(if is_contiguous { 1 } else { CACHE_LINE_BYTES / limits.point_bytes });
        let to_fill = (all_lines / self.target.costs.compute_units as usize).max(fewest);
        let lines =
            wanted.min(1 << to_fill.min(limits.shared_points / config.pitch()).ilog2()).min(all_lines);
        config.lines = Some(lines);
        let size = if self.on_cpu() { self.cpu_lanes() } else { self.workgroup_size(lines * butterflies) };
        let cost = self.staged_cost(all_lines.div_ceil(lines), stages);
        Candidate { kernels: vec![(self.config(Template::Fft(config), size), cost)] }
    }
}
