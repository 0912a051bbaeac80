//! `vkpjrt cache`.

use std::fs;

use serde_json::{Value, json};
use vkpjrt::error::Result;
use vkpjrt::runtime::Settings;
use vkpjrt::store::DiskCache;

use crate::files::at;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show where the cache is and how large
    Show,
    /// Remove every entry. Running programs are not disturbed
    Clear,
}

pub fn perform(settings: &Settings, action: &Action) -> Result<Value> {
    let root = settings.cache_root()?;
    let cache = DiskCache::open(&root, settings.cache_limit).map_err(at(&root))?;
    let directory = cache.directory();
    // Another process may evict a file while we look.
    let files = fs::read_dir(directory).map_err(at(directory))?;
    let bytes: u64 = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum();
    let path = directory.to_string_lossy();
    match action {
        Action::Show => Ok(
            json!({"directory": path, "enabled": settings.cache, "bytes": bytes, "limit_bytes": settings.cache_limit}),
        ),
        Action::Clear => {
            fs::remove_dir_all(directory).map_err(at(directory))?;
            Ok(json!({"directory": path, "removed_bytes": bytes}))
        }
    }
}
