//! The checks: a program for each element type and maths function, and some for each template.
//!
//! Every answer is computed here on the host, by the plainest method, or is known from how the input was made.

mod attention;
mod control;
mod elements;
mod indexing;
mod linear_algebra;
mod maths;
mod products;
mod rows;

use super::case::Case;

pub struct Check {
    pub name: String,
    pub write: Box<dyn Fn(&mut Case)>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Check {
    pub fn needs_float64(&self) -> bool {
        self.name.contains("f64")
    }
}

impl Checks {
    fn add(&mut self, name: impl Into<String>, write: impl Fn(&mut Case) + 'static) {
        self.0.push(Check { name: name.into(), write: Box::new(write) });
    }
}

pub fn all() -> Vec<Check> {
    let mut checks = Checks::default();
    let groups = [
        elements::add,
        maths::add,
        indexing::add,
        rows::add,
        products::add,
        attention::add,
        linear_algebra::add,
        control::add,
    ];
    groups.iter().for_each(|add| add(&mut checks));
    checks.0
}
