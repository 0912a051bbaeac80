//! Attention, for a prompt and for one new token.

use vkpjrt::ir::Element;

use super::Checks;
use super::rows::{softmax, softmax_code};
use crate::check::case::{Array, Case, Known, tensor, uniform};

const WIDTH: usize = 64;
/// The other heads repeat these, which fills a GPU and costs the host nothing.
const DISTINCT_HEADS: usize = 2;

pub fn add(checks: &mut Checks) {
    // The weights are rounded to the values' type.
    for (element, error) in [(Element::F32, 1e-5), (Element::F16, 2e-3), (Element::BF16, 1e-2)] {
        checks.add(format!("attention causal {element}"), move |case| {
            attention(case, element, [48, 128, 128], error)
        });
        checks.add(format!("attention of one query {element}"), move |case| {
            attention(case, element, [2, 1, 2048], error)
        });
    }
}

fn attention(case: &mut Case, element: Element, dims @ [heads, queries, keys]: [usize; 3], error: f64) {
    let [of_queries, of_keys] = [queries, keys].map(|count| tensor(element, &[heads, count, WIDTH]));
    let [q, k, v] =
        [("q", &of_queries, 0), ("k", &of_keys, 1), ("v", &of_keys, 2)].map(|(name, ty, seed)| {
            case.input(
                name,
                Array::new(element, &ty.dims, |at| {
                    uniform(seed, at % (ty.count() / heads * DISTINCT_HEADS), [-1.0, 1.0])
                }),
            )
        });
    let mut known = Vec::new();
    for (number, query) in q.chunks(WIDTH).take(DISTINCT_HEADS * queries).enumerate() {
        // The last query sees every key.
        let (first, seen) = (number / queries * keys * WIDTH, keys - queries + number % queries + 1);
        let score = |key: &[f64]| query.iter().zip(key).map(|(q, k)| q * k).sum();
        let mut weights: Vec<f64> = k[first..].chunks(WIDTH).take(seen).map(score).collect();
        softmax(&mut weights);
        let mean = |column: usize| {
            weights.iter().zip(v[first + column..].iter().step_by(WIDTH)).map(|(w, v)| w * v).sum::<f64>()
        };
        known.extend((0..WIDTH).map(mean));
    }

    let [scores, narrowed, places, flags] =
        [Element::F32, element, Element::I32, Element::Bool].map(|it| tensor(it, &dims));
    case.code(format!(
        "%logits = stablehlo.dot_general %q, %k, batching_dims = [0] x [0], contracting_dims = [2] x [2]
           : ({of_queries}, {of_keys}) -> {scores}
         %query = stablehlo.iota dim = 1 : {places}
         %key = stablehlo.iota dim = 2 : {places}
         %earlier = stablehlo.constant dense<{}> : {places}
         %last = stablehlo.add %query, %earlier : {places}
         %seen = stablehlo.compare LE, %key, %last : ({places}, {places}) -> {flags}
         %hidden = stablehlo.constant dense<0xFF800000> : {scores}
         %scores = stablehlo.select %seen, %logits, %hidden : {flags}, {scores}
         {}
         %narrowed = stablehlo.convert %weights : ({scores}) -> {narrowed}",
        keys - queries,
        softmax_code(dims)
    ));
    let to = tensor(Element::F32, &of_queries.dims);
    let operation = format!(
        "stablehlo.dot_general %narrowed, %v, batching_dims = [0] x [0], contracting_dims = [2] x [1]
           : ({narrowed}, {of_keys}) -> {to}"
    );
    case.result("means", operation, &to, Known::Near(known.repeat(heads / DISTINCT_HEADS), error));
}
