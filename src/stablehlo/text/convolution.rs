//! Parses a convolution's custom syntax.

use super::Parser;
use super::operations::Draft;
use crate::error::Result;
use crate::ir::Element;
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::dense::Dense;
use crate::stablehlo::limits::check_rank;

impl Parser<'_> {
    /// `(%lhs, %rhs) dim_numbers = ..., window = {stride = [...], ...}`
    pub(super) fn convolution(&mut self, draft: &mut Draft) -> Result<()> {
        draft.operands = self.between("(", ")", Self::operand)?;
        self.scanner.keyword("dim_numbers")?;
        draft.attributes.push("dimension_numbers", self.convolution_dimensions()?);
        self.scanner.expect(",")?;
        self.scanner.keyword("window")?;
        let window = self.between("{", "}", Self::window_entry)?;
        window.into_iter().for_each(|(name, value)| draft.attributes.push(name, value));
        Ok(())
    }

    /// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`
    pub(super) fn convolution_dimensions(&mut self) -> Result<Attribute> {
        let mut fields = Attributes::default();
        let batch_and_feature = [("b", "batch"), ("f", "feature")];
        self.layout("input", batch_and_feature, &mut fields)?;
        self.scanner.expect("x")?;
        self.layout("kernel", [("i", "input_feature"), ("o", "output_feature")], &mut fields)?;
        self.scanner.expect("->")?;
        self.layout("output", batch_and_feature, &mut fields)?;
        Ok(Attribute::Record { kind: "conv".into(), fields })
    }

    /// One tensor's dimensions: two that have letters, and spatial ones that have numbers.
    fn layout(&mut self, tensor: &str, letters: [(&str, &str); 2], fields: &mut Attributes) -> Result<()> {
        let start = self.scanner.position();
        let labels = self.between("[", "]", |parser| Ok(parser.scanner.numeral()))?;
        check_rank(labels.len())?;
        let axis = |label: &str| {
            let found = labels.iter().position(|written| *written == label).map(|axis| axis as i64);
            found.ok_or_else(|| {
                self.scanner.invalid_at(start, format_args!("the {tensor} lacks dimension `{label}`"))
            })
        };
        for (letter, role) in letters {
            fields.push(format!("{tensor}_{role}_dimension"), Attribute::integer(axis(letter)?));
        }
        let spatial: Result<Vec<_>> = (0..labels.len() - 2).map(|number| axis(&number.to_string())).collect();
        fields.push(format!("{tensor}_spatial_dimensions"), Attribute::integer_list(spatial?));
        Ok(())
    }

    fn window_entry(&mut self) -> Result<(&'static str, Attribute)> {
        let start = self.scanner.position();
        let word = self.scanner.word()?;
        self.scanner.expect("=")?;
        let (name, element) = match word {
            "stride" => ("window_strides", Element::I64),
            "lhs_dilate" => ("lhs_dilation", Element::I64),
            "rhs_dilate" => ("rhs_dilation", Element::I64),
            "reverse" => ("window_reversal", Element::Bool),
            "pad" => {
                let pairs = self.between("[", "]", Self::integers)?;
                if pairs.iter().any(|pair| pair.len() != 2) {
                    return Err(self.scanner.invalid_at(start, "a padding is a list of pairs"));
                }
                return Ok((
                    "padding",
                    Attribute::Dense(Dense::from_integers(&[pairs.len(), 2], &pairs.concat())),
                ));
            }
            _ => return Err(self.scanner.invalid_at(start, format_args!("a window has no `{word}`"))),
        };
        Ok((name, Attribute::Array(self.integers()?, element)))
    }
}
