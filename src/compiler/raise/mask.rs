//! Finds the mask in attention's logits: where they are one very negative number, whatever the scores.
//!
//! `where(m, x, -1e9)` has one, and so has `x + where(m, 0, -inf)`. `x + where(m, 0, -1e4)` has none.

use super::path::{Path, Viewed};
use crate::compiler::rewrite::NewGraph;
use crate::error::Result;
use crate::ir::{Binary, ScalarOp, Tensor};

/// A constant logit above this is seldom outweighed, and so is not worth skipping.
const HIGHEST_HIDDEN: f64 = -1e4;
/// Adding a score to a logit below this leaves it as it is.
const SWALLOWS_SCORES: f64 = -1e30;

pub struct Mask<'a> {
    /// A key is visible where all of them hold.
    pub conditions: Vec<Condition<'a>>,
    pub hidden_logit: f64,
    /// What the logits are where they are visible.
    pub logits: Path<'a>,
}

/// The test of a select between a constant and something else. It holds where the result is the other thing.
#[derive(Clone)]
pub struct Condition<'a> {
    pub test: Path<'a>,
    pub is_negated: bool,
}

#[derive(Clone)]
pub struct ViewedCondition(Viewed, bool);

impl<'a> Condition<'a> {
    /// With the other operand and the constant, if the path has come to such a select.
    pub fn of(select: &Path<'a>, suits: impl Fn(f64) -> bool) -> Option<(Self, Path<'a>, f64)> {
        let [test, on_true, on_false] = select.operands(ScalarOp::Select)?;
        [(false, &on_true, &on_false), (true, &on_false, &on_true)].into_iter().find_map(
            |(is_negated, other, constant)| {
                let constant = constant.as_number().filter(|&number| suits(number))?;
                Some((Self { test: test.clone(), is_negated }, other.clone(), constant))
            },
        )
    }

    pub fn equals(&self, other: &Self) -> bool {
        (self.test.past_views().end(), self.is_negated) == (other.test.past_views().end(), other.is_negated)
    }

    pub fn viewed(&self) -> ViewedCondition {
        ViewedCondition(self.test.viewed(), self.is_negated)
    }
}

impl ViewedCondition {
    pub fn tensor<'b>(&self, new: &NewGraph<'b>) -> Result<Tensor<'b>> {
        self.0.tensor(new).map(|test| if self.1 { !test } else { test })
    }
}

impl<'a> Mask<'a> {
    /// A kernel tests the mask before it computes the scores, so it must not depend on them.
    pub fn of(logits: &Path<'a>, cells: usize) -> Self {
        let mut mask =
            Self { conditions: Vec::new(), hidden_logit: f64::NEG_INFINITY, logits: logits.clone() };
        while let Some((condition, logits, hidden_logit)) = mask.selected().or_else(|| mask.added())
            && condition.test.product(cells).is_none()
        {
            mask.conditions.push(condition);
            (mask.logits, mask.hidden_logit) = (logits, hidden_logit);
        }
        mask
    }

    fn selected(&self) -> Option<(Condition<'a>, Path<'a>, f64)> {
        Condition::of(&past_widening(&self.logits), |number| self.can_hide_with(number))
    }

    fn added(&self) -> Option<(Condition<'a>, Path<'a>, f64)> {
        let [first, second] = past_widening(&self.logits).operands(ScalarOp::Binary(Binary::Add))?;
        [(&first, &second), (&second, &first)].into_iter().find_map(|(logits, term)| {
            let swallows = |number| number <= SWALLOWS_SCORES && self.can_hide_with(number);
            let (condition, bias, hidden_logit) = Condition::of(&past_widening(term), swallows)?;
            (bias.as_number() == Some(0.0)).then(|| (condition, logits.clone(), hidden_logit))
        })
    }

    fn can_hide_with(&self, logit: f64) -> bool {
        logit <= HIGHEST_HIDDEN && (self.conditions.is_empty() || logit == self.hidden_logit)
    }

    /// Whether the logits are minus infinity wherever the condition fails.
    pub fn removes(&self, condition: &Condition<'a>) -> bool {
        self.hidden_logit == f64::NEG_INFINITY && self.conditions.iter().any(|own| own.equals(condition))
    }
}

fn past_widening<'a>(path: &Path<'a>) -> Path<'a> {
    path.past(|from, to| from.is_float() && to.is_float() && from.bits() < to.bits())
}
