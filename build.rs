//! Generates the blob manifest's types and the build id that keys cached plans, and sets how we link.

use std::error::Error;
use std::fs;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    prost_build::Config::new()
        .bytes(["."])
        .compile_fds(protox::compile(["vkpjrt_blob.proto"], ["proto"])?)?;

    let mut hasher = blake3::Hasher::new();
    for input in ["src", "Cargo.lock"].map(Path::new).into_iter().filter(|input| input.exists()) {
        println!("cargo::rerun-if-changed={}", input.display());
        hash_tree(input, &mut hasher)?;
    }
    println!("cargo::rustc-env=SOURCE_DIGEST={}", &hasher.finalize().to_hex()[..32]);
    configure_linking()
}

fn configure_linking() -> Result<(), Box<dyn Error>> {
    // The header never breaks, so this number never changes.
    const SONAME: &str = "libvkpjrt.so.0";
    // With `nodelete`, `dlclose` leaves the code mapped: the host's threads may still run our thread-local destructors.
    match std::env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        "windows" => {}
        "macos" => println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libvkpjrt.0.dylib"),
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

/// The same on every system, so that a blob's kernels serve the same release everywhere.
fn hash_tree(path: &Path, hasher: &mut blake3::Hasher) -> std::io::Result<()> {
    if path.is_file() {
        let name = path.to_string_lossy().replace('\\', "/");
        hasher.update(name.as_bytes()).update(blake3::hash(&fs::read(path)?).as_bytes());
        return Ok(());
    }
    let mut children =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| hash_tree(child, hasher))
}
