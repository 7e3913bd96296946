//! What on this machine may forbid namespaces and mounts, and the cure for each.

use crate::error::Error;
use crate::sys::namespace;
use std::io::{self, ErrorKind};
use std::path::Path;

/// On a host that restricts user namespaces, an unconfined container gets none, whatever its seccomp profile.
const AS_CONTAINERS_ROOT: &str = "run as root in the container, and start that with `--device /dev/fuse --cap-add SYS_ADMIN --security-opt apparmor=unconfined`";

#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub in_container: bool,
    /// It needs no user namespace.
    pub may_mount: bool,
    /// AppArmor gives user namespaces only to programs that have a profile, as on Ubuntu 24.04 and later.
    pub needs_profile: bool,
    /// Debian's switch for user namespaces is off.
    pub switched_off: bool,
}

impl Limits {
    pub fn here() -> Self {
        Self {
            in_container: ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists()),
            may_mount: namespace::may_mount(),
            needs_profile: sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1",
            switched_off: sysctl("kernel/unprivileged_userns_clone") == "0",
        }
    }

    pub fn cure(self, cause: ErrorKind) -> String {
        if cause == ErrorKind::StorageFull {
            "allow more namespaces, as root: `sysctl user.max_user_namespaces=15000 user.max_mnt_namespaces=15000`"
                .into()
        } else if self.may_mount {
            "a sandbox or container forbids mounts: for Docker, add `--security-opt apparmor=unconfined`".into()
        } else if self.needs_profile && self.in_container {
            format!("the host's AppArmor restricts user namespaces: {AS_CONTAINERS_ROOT}")
        } else if self.needs_profile {
            "AppArmor restricts user namespaces here: `treeguard doctor` prints the profile to install".into()
        } else if self.switched_off {
            "allow user namespaces, as root: `sysctl kernel.unprivileged_userns_clone=1`".into()
        } else {
            format!(
                "a sandbox or container forbids user namespaces: for Docker, add `--device /dev/fuse \
                 --security-opt seccomp=unconfined --security-opt apparmor=unconfined`; or {AS_CONTAINERS_ROOT}"
            )
        }
    }
}

/// The error for a step that the system did not permit.
pub fn refused(step: &str, cause: io::Error) -> Error {
    let cure = Limits::here().cure(cause.kind());
    Error::new(step).because(cause).hint(cure)
}

/// The value of a kernel setting; empty if this kernel has none of that name.
pub fn sysctl(name: &str) -> String {
    std::fs::read_to_string(Path::new("/proc/sys").join(name)).map(|value| value.trim().to_owned()).unwrap_or_default()
}

#[test]
fn a_container_on_a_restricted_host_is_sent_neither_to_a_profile_nor_to_seccomp() {
    let host = Limits { needs_profile: true, ..Limits::default() };
    assert!(host.cure(ErrorKind::PermissionDenied).contains("prints the profile"));
    let cure = Limits { in_container: true, ..host }.cure(ErrorKind::PermissionDenied);
    assert!(cure.contains("--cap-add SYS_ADMIN") && !cure.contains("seccomp") && !cure.contains("profile"), "{cure}");
}
