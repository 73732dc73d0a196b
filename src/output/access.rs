//! Who may read a file or folder, carried over to the one that takes its place.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use crate::{Error, Result};

const ALL_BITS: u32 = 0o7777;
const GROUP_BITS: u32 = 0o070;
const OTHERS_BITS: u32 = 0o007;

/// Gives `new` the owner, group, mode and access lists of `old`, if there is one.
pub fn inherit(new: &Path, old: &Path) -> Result<()> {
    let Ok(before) = fs::metadata(old) else { return Ok(()) };
    // Only root may give a file away, and only a member may give it to a group.
    let _ = chown(new, Some(before.uid()), None);
    let _ = chown(new, None, Some(before.gid()));
    let has_lists = copy_lists(new, old);
    let now = fs::metadata(new).map_err(Error::storage(new))?;
    let mut mode = before.mode() & ALL_BITS;
    if now.gid() != before.gid() || !has_lists {
        // The group's rights were meant for other people.
        mode &= !GROUP_BITS | (mode & OTHERS_BITS) << 3;
    }
    // A file system without modes shows one for all its files, and may refuse to set it.
    if now.mode() & ALL_BITS == mode {
        return Ok(());
    }
    fs::set_permissions(new, Permissions::from_mode(mode)).map_err(Error::storage(new))
}

/// Whether `new` now has the access lists of `old`. With a list, the group's bits of a mode are only its mask.
#[cfg(target_os = "linux")]
fn copy_lists(new: &Path, old: &Path) -> bool {
    use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};
    /// The longest attribute that Linux stores.
    const MAX_BYTES: usize = 64 << 10;
    let mut list = vec![0; MAX_BYTES];
    ["system.posix_acl_access", "system.posix_acl_default"].into_iter().all(|name| {
        let Ok(length) = getxattr(old, name, &mut list[..]) else {
            // It may have one from its folder, and fails only if it has none.
            let _ = removexattr(new, name);
            return true;
        };
        setxattr(new, name, &list[..length], XattrFlags::empty()).is_ok()
    })
}

#[cfg(not(target_os = "linux"))]
fn copy_lists(_: &Path, _: &Path) -> bool {
    true
}
