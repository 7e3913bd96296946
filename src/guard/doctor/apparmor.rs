//! Ubuntu 24.04 and later give user namespaces only to programs that have a profile.

use crate::error::{Context, Error, Result};
use crate::guard::limits::Limits;
use crate::sys::files;
use std::path::Path;

const PROFILE: &str = include_str!("../../../packaging/apparmor/treeguard");
const PACKAGED: &str = "/usr/bin/treeguard";

/// `has_namespaces` tells whether the trial was given them.
pub fn check(has_namespaces: bool) -> Result<String> {
    let limits = Limits::here();
    if limits.may_mount || !limits.needs_profile {
        return Ok("it does not restrict this user's namespaces".into());
    }
    let label = std::fs::read_to_string("/proc/self/attr/current").unwrap_or_default();
    if has_namespaces || label.starts_with("treeguard") {
        return Ok("treeguard may make user namespaces".into());
    }
    if limits.in_container {
        let cure = limits.cure(std::io::ErrorKind::PermissionDenied);
        return Err(Error::new("this container is refused user namespaces").hint(cure));
    }
    let binary = std::env::current_exe().context("cannot find treeguard's own file")?;
    Err(Error::new(format!("user namespaces are restricted, and {} has no profile", binary.display()))
        .hint(cure(&binary)))
}

/// Commands to paste. Each place of the binary gets a profile of its own, so that none replaces another.
fn cure(binary: &Path) -> String {
    let path = files::bytes(binary);
    let name = if binary == Path::new(PACKAGED) {
        "treeguard".into()
    } else {
        format!("treeguard-{:08x}", files::stable_hash(path) as u32)
    };
    let literal = |&byte: &u8| match byte {
        b'"' | b'\\' | b'*' | b'?' | b'[' | b']' | b'{' | b'}' | b'^' | b',' => format!("\\{}", char::from(byte)),
        b' '..=b'~' if byte != b'@' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let profile = PROFILE
        .replace("profile treeguard ", &format!("profile {name} "))
        .replace(PACKAGED, &path.iter().map(literal).collect::<String>());
    format!(
        "install this profile:\n\nsudo tee /etc/apparmor.d/{name} >/dev/null <<'PROFILE'\n{profile}PROFILE\n\
         sudo apparmor_parser --replace /etc/apparmor.d/{name}\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_names_this_binary_and_no_other() {
        assert!(cure(PACKAGED.as_ref()).contains(PROFILE));
        let cure = cure("/home/a b/é*\"\n/treeguard".as_ref());
        assert!(cure.contains(r#" "/home/a b/\303\251\*\"\012/treeguard" flags"#), "{cure}");
        assert!(cure.contains("profile treeguard-") && !cure.contains(PACKAGED), "{cure}");
    }
}
