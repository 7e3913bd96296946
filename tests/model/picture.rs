//! Takes a picture of a checkout.

use super::{Item, NAMES, Picture, TOP_NAMES, Way};
use std::io;
use std::path::Path;

pub trait Checkout {
    fn item(&self, rel: &Path) -> io::Result<Item>;
    fn names(&self, dir: &Path) -> Vec<String>;
}

pub fn look(checkout: &(impl Checkout + ?Sized), way: Way) -> Picture {
    let mut picture = Picture::new();
    look_in(checkout, way, Path::new(""), &TOP_NAMES, &mut picture);
    picture
}

/// Each name is looked up before the folder is listed: a listing would mend what the kernel remembers wrongly.
fn look_in(checkout: &(impl Checkout + ?Sized), way: Way, dir: &Path, names: &[&str], picture: &mut Picture) {
    let mut found = Vec::new();
    for name in names.iter().filter(|name| way.covers(&dir.join(name))) {
        let rel = dir.join(name);
        let item = match checkout.item(&rel) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            item => Item::or_wrong(item),
        };
        if matches!(item, Item::Dir { .. }) {
            look_in(checkout, way, &rel, &NAMES, picture);
        }
        picture.insert(rel, item);
        found.push(name.to_string());
    }
    let mut listed = checkout.names(dir);
    listed.retain(|name| !name.starts_with(".git") && way.covers(&dir.join(name)));
    [&mut listed, &mut found].into_iter().for_each(|names| names.sort());
    if listed != found {
        picture.insert(dir.join("(listing)"), Item::Wrong(format!("it has {listed:?}, and lookups find {found:?}")));
    }
}
