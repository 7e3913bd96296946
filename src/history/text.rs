//! Bytes in JSON: a string where they are UTF-8, and otherwise a list of numbers.

use crate::sys::files;
use serde::{Deserialize, Serialize, Serializer};
use std::cmp::Ordering;
use std::ffi::CString;
use std::ops::Deref;
use std::path::Path;

/// A path, or one of git's values. It is ordered as a path, so that a folder comes just before what it holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "CString")]
pub struct Text(Vec<u8>);

impl Text {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl From<&Path> for Text {
    fn from(path: &Path) -> Self {
        Self::new(files::bytes(path))
    }
}

impl From<CString> for Text {
    fn from(text: CString) -> Self {
        Self(text.into_bytes())
    }
}

impl Deref for Text {
    type Target = Path;

    fn deref(&self) -> &Path {
        files::path(&self.0)
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |&byte: &u8| if byte == b'/' { 0 } else { u16::from(byte) + 1 };
        self.0.iter().map(rank).cmp(other.0.iter().map(rank))
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => to.serialize_str(text),
            Err(_) => to.serialize_bytes(&self.0),
        }
    }
}

#[test]
fn any_name_is_read_back_and_a_folder_sorts_just_before_its_files() {
    let names = [&b"a"[..], b"a/\xff\"", b"a.txt"].map(Text::new);
    assert_eq!(serde_json::from_str::<[Text; 3]>(&serde_json::to_string(&names).unwrap()).unwrap(), names);
    assert!(names.is_sorted());
}
