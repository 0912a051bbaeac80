//! One pass of a Fourier transform: butterflies in registers, with the lines in shared memory between them.
//!
//! For 1,024 points as `16x8x8`, a thread loads 16 points that are 64 apart, transforms them, multiplies by
//! roots of unity, and leaves them in shared memory. That makes 16 transforms of 64, which the next two stages
//! do in the same way. A butterfly writes the slots that it read, so a stage needs one barrier and any number
//! of threads. The last stage reads in digit-reversed order, so that neighbours store neighbouring frequencies.

mod butterfly;
mod ends;

use std::fmt::{self, Display, Formatter};

use super::emitter::Emitter;
use crate::index::Index;
use crate::spirv::SharedPairs;
use butterfly::{Complex, butterfly};
use ends::{Ends, Line};

const MOST_STAGES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// That of each stage, and then zeros.
    radices: [u8; MOST_STAGES],
    /// How many lines a workgroup takes. Without it a thread takes one, and keeps it in registers.
    pub lines: Option<usize>,
    /// Whether strides in shared memory are made odd, so that neighbouring threads use different banks.
    pub is_padded: bool,
}

impl Config {
    pub fn new(radices: &[usize], is_padded: bool) -> Self {
        let radices = std::array::from_fn(|stage| radices.get(stage).map_or(0, |&radix| radix as u8));
        Self { radices, lines: None, is_padded }
    }

    pub fn radices(&self) -> Vec<usize> {
        self.radices.iter().take_while(|&&radix| radix > 0).map(|&radix| radix.into()).collect()
    }

    /// The slots of shared memory from one line to the next.
    pub fn pitch(&self) -> usize {
        (self.radices()[0] * self.stride(0)) | usize::from(self.is_padded)
    }

    /// The slots between the points of one butterfly.
    fn stride(&self, stage: usize) -> usize {
        self.radices()[stage + 1..].iter().product::<usize>() | usize::from(self.is_padded && stage == 0)
    }

    /// Takes the digits of the first stages from a number. Gives their slot, and what is left of the number.
    fn slot<'t>(&self, number: Index<'t>, stages: usize) -> (Index<'t>, Index<'t>) {
        let radices = self.radices().into_iter().take(stages).enumerate();
        radices.fold((number * 0, number), |(slot, rest), (stage, radix)| {
            let (rest, digit) = rest.divide(radix);
            (slot + digit * self.stride(stage), rest)
        })
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "fft {}", self.radices().iter().map(usize::to_string).collect::<Vec<_>>().join("x"))?;
        self.lines.iter().try_for_each(|lines| write!(f, ", {lines} lines in shared memory"))
    }
}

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
        workgroup.stage(0);
        for stage in 1..config.radices().len() {
            emitter.code.barrier();
            workgroup.stage(stage);
        }
        if ends.pass.is_real {
            emitter.code.barrier();
            workgroup.untangle();
        }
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

impl<'t, 'c> Workgroup<'_, 't, 'c> {
    fn stage(&self, stage: usize) {
        let (radices, pass) = (self.config.radices(), self.ends.pass);
        let (radix, stride) = (radices[stage], self.config.stride(stage));
        let (butterflies, span) = (pass.length / radix, radices[stage..].iter().product::<usize>());
        self.for_each(butterflies, pass.is_contiguous()[stage.min(1)], |line, start, number| {
            let (block, place) = self.config.slot(number, stage);
            let slot = |j: usize| start + block + place + j * stride;
            let load = |j| match stage {
                0 => self.ends.load(line, number + j * butterflies),
                _ => self.load(slot(j)),
            };
            for (k, result) in butterfly(&(0..radix).map(load).collect::<Vec<_>>()).into_iter().enumerate() {
                match span == radix {
                    false => {
                        self.store(slot(k), self.twiddled(result, place * (pass.order() / span), k, radix))
                    }
                    true if pass.is_real => self.store(slot(k), result),
                    true => self.ends.store(line, number + k * butterflies, result),
                }
            }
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
        let [re, im] = self.memory.load(self.emitter.number(slot));
        Complex { re, im }
    }

    fn store(&self, slot: Index<'t>, value: Complex<'c>) {
        self.memory.store(self.emitter.number(slot), [value.re, value.im]);
    }
}
