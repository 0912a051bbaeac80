//! A crew: the threads of one job, with the loops that they make together or share out.
//!
//! In a crew of four, `share` over rows 2 to 9 gives the first thread rows 2 and 6. `steps` gives each all eight.
//! For a matrix in registers both are unrolled, and their bounds fold to constants.

use super::number::Number;
use super::{Config, Storage};
use crate::index::Index;
use crate::ir::Element;
use crate::ir::linear_algebra::LinearAlgebra;
use crate::kernels::emitter::Emitter;
use crate::kernels::teams::Member;
use crate::spirv::{Builder, Scalar, Value};

/// How many trips of an inner loop are written out, so that their loads overlap.
const RUN: u32 = 4;

pub struct Crew<'a, 't, 'c> {
    pub emitter: &'a Emitter<'t, 'c>,
    pub code: &'c Builder,
    pub member: &'a Member<'t, 'c>,
    pub config: Config,
    pub problem: LinearAlgebra,
    /// The type of the real parts.
    pub element: Element,
    pub rank: Value<'c>,
    /// The number of this member's team, and its place there.
    pub team: Value<'c>,
    pub teammate: Member<'t, 'c>,
}

/// The numbers `from..to`, of which there are at most `most`.
#[derive(Clone, Copy)]
pub struct Span<'c> {
    pub from: Value<'c>,
    pub to: Value<'c>,
    pub most: usize,
}

impl<'c> Span<'c> {
    pub fn starting(self, from: Value<'c>) -> Self {
        Self { from, ..self }
    }

    pub fn before(self, to: Value<'c>) -> Self {
        Self { to, ..self }
    }
}

impl<'a, 't, 'c> Crew<'a, 't, 'c> {
    pub fn new(
        emitter: &'a Emitter<'t, 'c>,
        member: &'a Member<'t, 'c>,
        config: Config,
        problem: LinearAlgebra,
    ) -> Self {
        let (element, rank) = (emitter.group.root_node().types[0].element, emitter.number(member.rank));
        let (team, teammate) = member.in_teams_of(config.team);
        let team = emitter.number(team);
        Self { emitter, code: emitter.code, member, config, problem, element, rank, team, teammate }
    }

    pub fn teams(&self) -> usize {
        self.config.crew / self.config.team
    }

    pub fn smallest_normal(&self) -> f64 {
        if self.element == Element::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
    }

    pub fn span(&self, count: usize) -> Span<'c> {
        Span { from: self.code.u32(0), to: self.code.u32(count as u32), most: count }
    }

    pub fn real(&self, value: f64) -> Number<'c> {
        self.code.constant(self.element, self.element.encode(value)).into()
    }

    /// Complex if the problem is.
    pub fn zero(&self) -> Number<'c> {
        self.real(0.0).complex_if(self.problem.is_complex)
    }

    /// An element of the operand whose real part has this number.
    pub fn operand(&self, first: usize, at: Index<'t>) -> Number<'c> {
        let parts = &self.emitter.group.root_node().operands[first..first + self.problem.parts()];
        Number::from_parts(self.emitter.elements(parts, at))
    }

    /// The row in which the diagonal begins.
    pub fn start(&self) -> Value<'c> {
        if !self.problem.is_panel() {
            return self.code.u32(0);
        }
        let start = self.emitter.group.root_node().operands[self.problem.parts()];
        let last = self.problem.rows - self.problem.diagonal();
        self.emitter.element(start, self.emitter.indices.constant(0)).clamp_index(last as u32)
    }

    /// The number is clamped to `0..extent`, for the reason that [`Emitter::when_below`] gives.
    pub fn index(&self, number: Value<'c>, extent: usize) -> Index<'t> {
        match number.as_constant() {
            Some(known) => self.emitter.indices.constant((known as usize).min(extent - 1)),
            None => self.emitter.index(number.min(extent as u32 - 1), extent),
        }
    }

    /// Every member makes every trip.
    pub fn steps(&self, span: Span<'c>, body: impl Fn(Value<'c>)) {
        self.stride(span, 1, body);
    }

    /// One member makes each trip.
    pub fn share(&self, span: Span<'c>, body: impl Fn(Value<'c>)) {
        self.share_among(span, self.config.crew as u32, self.rank, body);
    }

    /// One member of each team makes each trip.
    pub fn share_in_team(&self, span: Span<'c>, body: impl Fn(Value<'c>)) {
        self.share_among(span, self.config.team as u32, self.emitter.number(self.teammate.rank), body);
    }

    /// As [`Self::steps`], several at a time.
    pub fn runs(&self, span: Span<'c>, body: impl Fn(&[Value<'c>])) {
        self.runs_among(span, 1, self.code.u32(0), body);
    }

    /// As [`Self::share`], several at a time.
    pub fn share_runs(&self, span: Span<'c>, body: impl Fn(&[Value<'c>])) {
        self.runs_among(span, self.config.crew as u32, self.rank, body);
    }

    /// All members leave the loop together. SwiftShader was seen to spoil the totals of lanes that leave a
    /// loop early. `test_elsewhere` in tests/test_linalg.py runs these routines on it.
    fn share_among(&self, span: Span<'c>, members: u32, rank: Value<'c>, body: impl Fn(Value<'c>)) {
        self.stride(span, members, |first| match members {
            1 => body(first),
            _ => self.emitter.when((first + rank).lt(span.to), || body(first + rank)),
        });
    }

    fn runs_among(&self, span: Span<'c>, members: u32, rank: Value<'c>, body: impl Fn(&[Value<'c>])) {
        let (mut rest, length) = (span, RUN * members);
        if self.config.storage != Storage::Registers && span.most >= length as usize {
            let end = span.from + (span.to.max(span.from) - span.from) / length * length;
            self.stride(span.before(end), length, |first| {
                body(&Vec::from_iter((0..RUN).map(|place| first + rank + place * members)));
            });
            rest = Span { from: end, to: span.to, most: length as usize - 1 };
        }
        self.share_among(rest, members, rank, |at| body(&[at]));
    }

    /// As [`Self::steps`], for every `stride`th number.
    pub fn stride(&self, span: Span<'c>, stride: u32, body: impl Fn(Value<'c>)) {
        let trips = (span.most as u32).div_ceil(stride);
        if let Some((from, to)) = span.from.as_constant().zip(span.to.as_constant())
            && (self.config.storage == Storage::Registers || to <= from + stride)
        {
            return (from..to).step_by(stride as usize).for_each(|at| body(self.code.u32(at)));
        }
        self.emitter.when(span.from.lt(span.to), || {
            if trips <= 1 {
                return body(span.from);
            }
            let counter = Number::index(span.from).register();
            self.repeat_while(trips as usize, || {
                let at = counter.get().value();
                body(at);
                counter.set(Number::index(at + stride));
                (at + stride).lt(span.to)
            });
        });
    }

    /// Makes a trip, and then more for as long as it gives true.
    pub fn repeat_while(&self, most: usize, trip: impl FnOnce() -> Value<'c>) {
        self.code.repeat_while(most as u32, || self.emitter.scoped(trip), || ());
    }

    /// `initial` less the products, on this member alone.
    pub fn minus_products(
        &self,
        initial: Number<'c>,
        span: Span<'c>,
        factors: impl Fn(Value<'c>) -> [Number<'c>; 2],
    ) -> Number<'c> {
        let total = initial.register();
        self.runs(span, |run| {
            let pairs: Vec<_> = run.iter().map(|&at| factors(at)).collect();
            pairs.into_iter().for_each(|[a, b]| total.add_product(-a, b));
        });
        total.get()
    }

    /// Calls `then` on the crew's first member alone.
    pub fn lead(&self, then: impl FnOnce()) {
        self.emitter.when(self.rank.equal(0), then);
    }

    /// Waits for the crew, and for what it has stored.
    pub fn barrier(&self) {
        match self.config.storage {
            _ if self.config.crew == 1 => {}
            Storage::Shared => self.code.barrier(),
            _ => self.code.memory_barrier(),
        }
    }

    /// Combines each part of each number with those of the member's team mates.
    pub fn pool(
        &self,
        member: &Member<'t, 'c>,
        numbers: &[Number<'c>],
        combine: impl Fn(Number<'c>, Number<'c>) -> Number<'c>,
    ) -> Vec<Number<'c>> {
        let mut parts: Vec<_> = numbers.iter().flat_map(|it| it.parts()).map(|part| vec![part]).collect();
        let combine =
            |a: &[Scalar<'c>], b: &[Scalar<'c>]| combine(a[0].into(), b[0].into()).parts().collect();
        self.emitter.pool(member, &mut parts, false, combine);
        let mut parts = parts.into_iter().flatten();
        numbers.iter().map(|it| Number::from_parts(parts.by_ref().take(it.parts().count()))).collect()
    }

    /// Adds up each number over the whole crew.
    pub fn sums(&self, numbers: &[Number<'c>]) -> Vec<Number<'c>> {
        self.pool(self.member, numbers, |a, b| a + b)
    }
}
