//! One pass of a Fourier transform: butterflies in registers, with the lines in shared memory between them.
//!
//! For 1,024 points as `16x8x8`, a thread loads 16 points that are 64 apart, transforms them, multiplies by
//! roots of unity, and leaves them in shared memory. That makes 16 transforms of 64, which the next two stages
//! do in the same way. A butterfly writes the slots that it read, so a stage needs one barrier and any number
//! of threads. The last stage reads in digit-reversed order, so that neighbours store neighbouring frequencies.
//!
//! A convolution then goes back through the stages, which undoes the digit reversal.

mod butterfly;
mod config;
mod ends;

pub use config::{Config, Layout};

use super::emitter::Emitter;
use crate::index::Index;
use crate::ir::PassForm;
use crate::spirv::SharedPairs;
use butterfly::{Complex, butterfly};
use ends::{Ends, Line};

pub(super) fn emit(emitter: &Emitter<'_, '_>, config: &Config) {
    let ends = &Ends::of(emitter);
    let Some(lines) = config.lines else {
        return emitter.threads(ends.lines, |number| {
            let (line, place) = (ends.line(number), |place| emitter.indices.constant(place));
            let points: Vec<_> = (0..ends.pass.length).map(|j| ends.load(line, place(j))).collect();
            butterfly(&points).into_iter().enumerate().for_each(|(k, it)| ends.store(line, place(k), it));
        });
    };
    let memory = emitter.code.shared_pairs(ends.element, (lines * config.pitch()) as u32);
    emitter.workgroups(ends.lines.div_ceil(lines), |number| {
        let workgroup = Workgroup { emitter, config, ends, memory, lines, first: number * lines };
        workgroup.run();
        emitter.release_shared_memory();
    });
}

struct Workgroup<'a, 't, 'c> {
    emitter: &'a Emitter<'t, 'c>,
    config: &'a Config,
    ends: &'a Ends<'a, 't, 'c>,
    memory: SharedPairs<'c>,
    /// How many lines it has, and the number of the first.
    lines: usize,
    first: Index<'t>,
}

struct Point<'t> {
    slot: Index<'t>,
    /// In the first stage its place in the line, and in the last its frequency.
    place: Index<'t>,
}

impl<'t, 'c> Workgroup<'_, 't, 'c> {
    fn run(&self) {
        let (code, last) = (self.emitter.code, self.config.radices().len() - 1);
        for stage in 0..last {
            self.forward(stage);
            code.barrier();
        }
        self.forward(last);
        match self.ends.pass.form {
            PassForm::Plain => {}
            PassForm::Real => {
                code.barrier();
                self.untangle();
            }
            PassForm::Convolution => (0..last).rev().for_each(|stage| {
                code.barrier();
                self.backward(stage);
            }),
        }
    }

    fn forward(&self, stage: usize) {
        let (ends, is_last) = (self.ends, stage + 1 == self.config.radices().len());
        self.butterflies(stage, |line, points, exponent| {
            let load =
                |it: &Point<'t>| if stage == 0 { ends.load(line, it.place) } else { self.load(it.slot) };
            let results = butterfly(&points.iter().map(load).collect::<Vec<_>>());
            if is_last && ends.pass.form == PassForm::Convolution {
                let filtered =
                    results.iter().zip(points).map(|(&it, at)| (it * ends.filter(at.place)).swapped());
                return self.put_back(stage, line, points, &filtered.collect::<Vec<_>>());
            }
            for (k, (result, point)) in results.into_iter().zip(points).enumerate() {
                match (is_last, ends.pass.form) {
                    (true, PassForm::Plain) => ends.store(line, point.place, result),
                    (true, _) => self.store(point.slot, result),
                    _ => self.store(point.slot, self.twiddled(result, exponent, k, points.len())),
                }
            }
        });
    }

    /// The same steps in the opposite order. A transform is its own transpose, so the roots are the same.
    fn backward(&self, stage: usize) {
        self.butterflies(stage, |line, points, exponent| {
            let load = |k: usize| self.twiddled(self.load(points[k].slot), exponent, k, points.len());
            self.put_back(stage, line, points, &(0..points.len()).map(load).collect::<Vec<_>>());
        });
    }

    /// Ends a stage on the way back, where each value's parts have changed places.
    fn put_back(&self, stage: usize, line: Line<'t>, points: &[Point<'t>], values: &[Complex<'c>]) {
        for (result, point) in butterfly(values).into_iter().zip(points) {
            match stage {
                0 => self.ends.store(line, point.place, result.swapped()),
                _ => self.store(point.slot, result),
            }
        }
    }

    /// Shares out a stage's butterflies. Gives the points of each, and the exponent of its first root.
    fn butterflies(&self, stage: usize, body: impl FnOnce(Line<'t>, &[Point<'t>], Index<'t>)) {
        let (radices, pass) = (self.config.radices(), self.ends.pass);
        let (count, span) = (pass.length / radices[stage], radices[stage..].iter().product::<usize>());
        self.for_each(count, pass.is_contiguous()[stage.min(1)], |line, start, number| {
            let (block, within) = self.config.slot(number, stage);
            let point = |j: usize| Point {
                slot: start + block + within + j * self.config.stride(stage),
                place: number + j * count,
            };
            body(line, &(0..radices[stage]).map(point).collect::<Vec<_>>(), within * (pass.order() / span));
        });
    }

    /// Times root `exponent * k`. A product costs less than a load, so most roots are the product of two.
    fn twiddled(&self, value: Complex<'c>, exponent: Index<'t>, k: usize, radix: usize) -> Complex<'c> {
        let low = k % radix.isqrt().max(4);
        let roots = [k - low, low].into_iter().filter(|&part| part > 0);
        let root = roots.map(|part| self.ends.root(exponent * part)).reduce(|high, low| high * low);
        root.map_or(value, |root| value * root)
    }

    /// Stores the transform of a real signal, from that of its pairs of neighbours.
    fn untangle(&self) {
        let (pass, stages) = (self.ends.pass, self.config.radices().len());
        self.for_each(pass.length / 2 + 1, pass.is_contiguous()[1], |line, start, k| {
            let opposite = k.scaled(-1) + pass.length;
            let [own, mirrored] = [k, opposite].map(|k| self.load(start + self.config.slot(k, stages).0));
            let even = own + mirrored.conj();
            let odd = ((own - mirrored.conj()) * self.ends.root(k)).times_i();
            self.ends.store(line, k, even - odd);
            self.ends.store(line, opposite, (even + odd).conj());
        });
    }

    /// Shares out `0..count` for each line, and gives the line's first slot too. Neighbouring threads go along
    /// a line that is contiguous in memory, and otherwise across the lines.
    fn for_each(&self, count: usize, is_contiguous: bool, body: impl FnOnce(Line<'t>, Index<'t>, Index<'t>)) {
        self.emitter.share_out(self.lines * count, |item| {
            let (high, low) = item.divide(if is_contiguous { count } else { self.lines });
            let (own, number) = if is_contiguous { (high, low) } else { (low, high) };
            let (line, exists) = (self.first + own).confine(self.ends.lines);
            self.emitter.when(self.emitter.all_hold(exists), || {
                body(self.ends.line(line), own * self.config.pitch(), number)
            });
        });
    }

    fn load(&self, slot: Index<'t>) -> Complex<'c> {
        let [re, im] = self.memory.load(self.config.address(self.emitter.number(slot)));
        Complex { re, im }
    }

    fn store(&self, slot: Index<'t>, value: Complex<'c>) {
        self.memory.store(self.config.address(self.emitter.number(slot)), [value.re, value.im]);
    }
}
