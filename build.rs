//! Generates the blob manifest's types and the build id that keys cached plans, and sets how we link.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    prost_build::Config::new()
        .bytes(["."])
        .compile_fds(protox::compile(["vkpjrt_blob.proto"], ["proto"])?)?;

    let mut hasher = blake3::Hasher::new();
    // The command makes no plan, so a change to it need not build the library again.
    let sources = children(Path::new("src"))?.into_iter().filter(|path| !path.ends_with("command"));
    for input in sources.chain(["Cargo.lock".into()]).filter(|input| input.exists()) {
        println!("cargo::rerun-if-changed={}", input.display());
        hash_tree(&input, &mut hasher)?;
    }
    println!("cargo::rustc-env=SOURCE_DIGEST={}", &hasher.finalize().to_hex()[..32]);
    configure_linking()
}

fn configure_linking() -> Result<(), Box<dyn Error>> {
    // The header never breaks, so this number never changes.
    const SONAME: &str = "libvkpjrt.so.0";
    // With `nodelete`, `dlclose` leaves the code mapped: the host's threads may still run our thread-local destructors.
    match std::env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        "windows" if std::env::var("CARGO_CFG_TARGET_ENV")? == "gnu" => list_exports()?,
        "windows" => {}
        "macos" => {
            // Only a C compiler needs to be told that an argument is the linker's.
            let is_direct = std::env::var("RUSTC_LINKER").is_ok_and(|linker| linker.ends_with("lld"));
            for argument in ["-install_name", "@rpath/libvkpjrt.0.dylib"] {
                println!("cargo::rustc-link-arg-cdylib={}{argument}", if is_direct { "" } else { "-Wl," });
            }
        }
        "android" => {
            // An app's package holds only libraries whose names end in `.so`, and a device may have pages of 16 KiB.
            println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libvkpjrt.so,-z,nodelete");
            println!("cargo::rustc-link-arg=-Wl,-z,max-page-size=16384");
        }
        _ => {
            println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,{SONAME},-z,nodelete");
            // A program that links straight against cargo's output looks for the soname there.
            #[cfg(unix)]
            if let Some(profile) = Path::new(&std::env::var("OUT_DIR")?).ancestors().nth(3) {
                std::os::unix::fs::symlink("libvkpjrt.so", profile.join(SONAME)).ok();
            }
        }
    }
    Ok(())
}

/// cargo-zigbuild drops rustc's own list, and with none a DLL exports every symbol.
fn list_exports() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=include");
    let header = fs::read_to_string("include/vkpjrt.h")?;
    let declarations = header.lines().filter(|line| !line.trim_start().starts_with("//"));
    let functions = declarations.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let names: Vec<_> = functions.filter(|name| name.starts_with("vkpjrt_")).collect();
    let file = Path::new(&std::env::var("OUT_DIR")?).join("exports.def");
    fs::write(&file, format!("EXPORTS\nGetPjrtApi\n{}\n", names.join("\n")))?;
    println!("cargo::rustc-link-arg-cdylib={}", file.display());
    Ok(())
}

/// The same on every system, so that a blob's kernels serve the same release everywhere.
fn hash_tree(path: &Path, hasher: &mut blake3::Hasher) -> std::io::Result<()> {
    if path.is_file() {
        let name = path.to_string_lossy().replace('\\', "/");
        hasher.update(name.as_bytes()).update(blake3::hash(&fs::read(path)?).as_bytes());
        return Ok(());
    }
    children(path)?.iter().try_for_each(|child| hash_tree(child, hasher))
}

fn children(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut children =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    children.sort();
    Ok(children)
}
