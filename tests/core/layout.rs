//! The source tree's own rules: a module imports only from rows above its own, and files say what they are.

use std::fs;
use std::path::{Path, PathBuf};

const ROWS: &[&[&str]] = &[
    &["error"],
    &["ir", "os"],
    &["index", "stablehlo"],
    &["plan", "target"],
    &["spirv"],
    &["kernels"],
    &["compiler"],
    &["vulkan"],
    &["store"],
    &["runtime"],
    &["boundary"],
    &["capi", "pjrt"],
];

/// What a module must never name, even though its row would allow it.
const FORBIDDEN: &[(&str, &[&str])] = &[
    ("kernels", &[" ash::", "std::env", "std::fs", "crate::os", "crate::stablehlo"]),
    ("compiler", &[" ash::", "std::env", "std::fs", "crate::os", "crate::stablehlo"]),
    ("vulkan", &["crate::stablehlo", "crate::compiler"]),
    ("pjrt", &["crate::kernels", "crate::spirv"]),
    ("capi", &["crate::kernels", "crate::spirv"]),
];

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each file of the library, with its module's name and its text.
fn sources() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let top = Path::new(path.strip_prefix(&root).unwrap().iter().next().unwrap());
        let module = top.file_stem().unwrap().to_str().unwrap().to_owned();
        let text = fs::read_to_string(&path).unwrap();
        (path, module, text)
    };
    files(&root)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|kind| kind == "rs"))
        .map(read)
        .collect()
}

fn row(module: &str) -> usize {
    ROWS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("{module:?} is in no row"))
}

#[test]
fn a_module_imports_only_from_rows_above_its_own() {
    let mut imports = 0;
    for (path, module, text) in
        sources().into_iter().filter(|source| !["lib", "command"].contains(&&*source.1))
    {
        for rest in text.split("crate::").skip(1) {
            let other: String = rest.chars().take_while(char::is_ascii_alphanumeric).collect();
            assert!(other == module || row(&other) < row(&module), "{} imports {other}", path.display());
            imports += 1;
        }
        for name in FORBIDDEN.iter().filter(|rule| rule.0 == module).flat_map(|rule| rule.1) {
            assert!(!text.contains(name), "{} names {name}", path.display());
        }
    }
    assert!(imports > 100);
}

#[test]
fn only_os_knows_the_operating_system() {
    const SIGNS: &[&str] = &[
        "std::os",
        " os::unix",
        " os::windows",
        " os::fd",
        "libc::",
        "windows_sys",
        "etcetera",
        "memmap2",
        "cfg(unix",
        "cfg!(unix",
        "cfg(windows",
        "cfg!(windows",
        "not(unix",
        "not(windows",
        "target_os",
        "target_family",
        "\"/proc",
        "\"/dev/",
        "\"/tmp",
        "\"/sys",
        "\"HOME\"",
        "home_dir",
        ".so\"",
        ".dll\"",
        ".dylib\"",
        "Entry::load()",
        "fs::rename",
        ".persist(",
        "unsafe extern \"C\" {",
        "unsafe extern \"system\" {",
    ];
    let (inside, outside): (Vec<_>, Vec<_>) = sources().into_iter().partition(|source| source.1 == "os");
    let sign_in = |text: &str| SIGNS.iter().find(|sign| text.contains(**sign));
    assert!(inside.iter().filter(|(_, _, text)| sign_in(text).is_some()).count() > 5);
    for (path, _, text) in outside {
        assert_eq!(sign_in(&text), None, "{} does what belongs in src/os", path.display());
    }
}

#[test]
fn every_file_opens_with_its_purpose() {
    for (path, _, text) in sources() {
        assert!(text.starts_with("//! "), "{}", path.display());
    }
}
