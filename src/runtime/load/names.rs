//! Matches the names of a program's parameters with those of a file's tensors.
//!
//! An exporter names a parameter by its path, such as `params['encoder'][0]['bias']`, which a file spells
//! `encoder.0.bias` or `encoder/0/bias`. The file may lack the path's first keys, as here, since they only
//! say which argument of the exported function held the tensors.

use rustc_hash::FxHashMap;

use crate::error::{Result, bail};

/// Two, for `variables['params']` and `args[0]`.
const MOST_LEADING_KEYS: usize = 2;

/// For each parameter, the position of its tensor. No tensor serves two.
pub fn match_names(parameters: &[Option<String>], tensors: &[String]) -> Result<Vec<Option<usize>>> {
    let spelled = || tensors.iter().enumerate();
    // An exact name wins over another tensor's that only has the same keys.
    let by_name: FxHashMap<_, _> = (spelled().map(|(index, name)| (keys(name).join("."), index)))
        .chain(spelled().map(|(index, name)| (name.clone(), index)))
        .collect();
    let mut arguments = FxHashMap::<_, Vec<_>>::default();
    for (parameter, name) in parameters.iter().enumerate() {
        let (name, path) = name.as_deref().map(|name| (name, keys(name))).unwrap_or_default();
        if let Some(&argument) = path.first() {
            arguments.entry(argument).or_default().push((parameter, name, path));
        }
    }

    let mut matches = vec![None; parameters.len()];
    for leaves in arguments.values() {
        // All of one argument lose the same keys, or a missing `head.bias` would take the tensor `bias`.
        let without = |leading: usize| -> Vec<_> {
            let find = |(parameter, name, path): &(usize, &str, Vec<&str>)| {
                let exact = by_name.get(*name).filter(|_| leading == 0);
                Some((*parameter, *exact.or_else(|| find_path(&by_name, path.get(leading..)?))?))
            };
            leaves.iter().filter_map(find).collect()
        };
        let best = (0..=MOST_LEADING_KEYS).rev().map(without).max_by_key(|found| distinct_tensors(found));
        best.into_iter().flatten().for_each(|(parameter, tensor)| matches[parameter] = Some(tensor));
    }

    let mut takers = vec![None; tensors.len()];
    for (name, tensor) in
        parameters.iter().zip(&matches).filter_map(|(name, &tensor)| name.as_ref().zip(tensor))
    {
        if let Some(other) = takers[tensor].replace(name) {
            bail!(InvalidArgument, "both {other} and {name} match the tensor {:?}", tensors[tensor]);
        }
    }
    Ok(matches)
}

/// Flax NNX ends each path with `.value`.
fn find_path<'a>(by_name: &'a FxHashMap<String, usize>, path: &[&str]) -> Option<&'a usize> {
    let find = |path: &[&str]| by_name.get(&path.join(".")).filter(|_| !path.is_empty());
    find(path).or_else(|| find(path.strip_suffix(&["value"])?))
}

fn distinct_tensors(found: &[(usize, usize)]) -> usize {
    found.iter().map(|&(_, tensor)| tensor).collect::<rustc_hash::FxHashSet<_>>().len()
}

fn keys(name: &str) -> Vec<&str> {
    name.split(['.', '/', '[', ']', '\'', '"']).filter(|key| !key.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matched(parameters: &str, tensors: &str) -> Result<String> {
        let parameters: Vec<_> =
            parameters.split(' ').map(|name| (name != "-").then(|| name.into())).collect();
        let tensors: Vec<_> = tensors.split(' ').map(String::from).collect();
        let names =
            match_names(&parameters, &tensors)?.into_iter().map(|it| it.map_or("-", |at| &tensors[at]));
        Ok(names.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn paths_match_as_files_spell_them() {
        for (parameters, tensors, expected) in [
            ("x - y", "y x", "x - y"),
            ("w['a.b'] w['c'] x", "a.b c", "a.b c -"),
            ("p['params']['d'][0]['k']", "d/0/k", "d/0/k"),
            ("p['params']['k']", "params.k", "params.k"),
            ("args[0]['w'] args[1]", "w", "w -"),
            ("state['l']['kernel'].value", "l.kernel", "l.kernel"),
            ("w['a'] w['b']", "w['a'] w.b", "w['a'] w.b"),
            ("a/b a.b", "a.b a/b", "a/b a.b"),
            ("p['bias'] p['k'] p['head']['bias']", "bias k", "bias k -"),
            ("p['a']['bias'] p['b']['bias']", "a.bias b.bias bias", "a.bias b.bias"),
        ] {
            assert_eq!(matched(parameters, tensors).unwrap(), expected, "{parameters}");
        }
    }

    #[test]
    fn one_tensor_for_two_parameters_is_an_error() {
        let error = matched("weights['w'] momentum['w']", "w").unwrap_err();
        assert_eq!(error.message, "both weights['w'] and momentum['w'] match the tensor \"w\"");
    }
}
