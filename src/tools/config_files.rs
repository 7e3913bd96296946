//! One value out of another tool's settings. A file that is absent or cannot be parsed has none.

use crate::sys::files;
use std::path::Path;

fn text(file: &Path) -> Option<String> {
    let text = String::from_utf8(files::read_limited(file, 16 << 20).ok()?).ok()?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn ini(file: &Path, key: &str) -> Option<String> {
    let value = ini::Ini::load_from_str_noescape(&text(file)?).ok()?.general_section().get(key)?.to_owned();
    Some(value).filter(|value| !value.is_empty())
}

pub fn json(file: &Path, key: &str) -> Option<String> {
    Some(serde_json::from_str::<serde_json::Value>(&text(file)?).ok()?.get(key)?.as_str()?.to_owned())
}

/// JSON is YAML too.
pub fn yaml(file: &Path, key: &str) -> Option<String> {
    // Such a file may list thousands of packages, and most lack the key.
    let text = text(file).filter(|text| text.contains(key))?;
    Some(yaml_rust2::YamlLoader::load_from_str(&text).ok()?.first()?[key].as_str()?.to_owned())
}

/// `keys` lead from the top to the value.
pub fn toml(file: &Path, keys: &[&str]) -> Option<String> {
    let top = toml::Value::Table(text(file)?.parse().ok()?);
    Some(keys.iter().try_fold(&top, |table, key| table.get(key))?.as_str()?.to_owned())
}
