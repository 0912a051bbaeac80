//! The search for a pivot: the first of the largest sizes that a crew's members find.
//!
//! Among `2 NaN 5 5` that is number 2, for NaN counts as zero.

use super::crew::Crew;
use super::number::{Number, Register};
use crate::spirv::{Scalar, Value};

pub struct Best<'c> {
    size: Register<'c>,
    place: Register<'c>,
}

impl<'c> Best<'c> {
    pub fn new(crew: &Crew<'_, '_, 'c>, first: Value<'c>) -> Self {
        Self { size: crew.real(0.0).register(), place: Number::index(first).register() }
    }

    /// A member offers its places in rising order.
    pub fn offer(&self, size: Number<'c>, place: Value<'c>) {
        let is_larger = size.value().gt(self.size.get().value());
        self.size.set(self.size.get().replace_where(is_larger, size));
        self.place.set(self.place.get().replace_where(is_larger, Number::index(place)));
    }

    pub fn of_all(self, crew: &Crew<'_, '_, 'c>) -> Value<'c> {
        let mut best = [self.size.get().parts().chain(self.place.get().parts()).collect()];
        crew.emitter.pool(crew.member, &mut best, false, |a, b| {
            let (own, other) = (a[0].value(), b[0].value());
            let wins = own.gt(other) | own.equal(other) & a[1].value().lt(b[1].value());
            vec![Scalar::select(wins, a[0], b[0]), Scalar::select(wins, a[1], b[1])]
        });
        best[0][1].value()
    }
}
