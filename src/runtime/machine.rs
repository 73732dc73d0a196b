//! How much memory this process may take before the system kills or throttles it.

use std::fs;
use std::path::Path;

use sysinfo::System;

use super::MIB;

/// Bytes assumed where the system will not say how many it has.
const ASSUMED_BYTES: usize = 2048 * MIB;

/// The machine's memory, or the lowest limit of this process's control groups where that is less.
pub fn memory() -> usize {
    let installed = System::new().map_or(ASSUMED_BYTES, |mut system| {
        system.refresh_memory();
        system.total_memory() as usize
    });
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    installed.min(group_limit(&groups, Path::new("/sys/fs/cgroup")).unwrap_or(usize::MAX))
}

/// The lowest limit of the `groups` under `root`, and of their ancestors: a slice's or a pod's binds all within it.
fn group_limit(groups: &str, root: &Path) -> Option<usize> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, names): (_, &[&str]) = match controllers {
            "" => (root.to_owned(), &["memory.max", "memory.high"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join("memory"), &["memory.limit_in_bytes"])
            }
            _ => return None,
        };
        let folders = Path::new(group.trim_start_matches('/')).ancestors().map(|group| mount.join(group));
        let files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_a_group_and_its_ancestors_binds() {
        let root = tempfile::tempdir().unwrap();
        let limit_with = |groups: &str, file: &str, limit: &str| {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{limit}\n")).unwrap();
            group_limit(groups, root.path())
        };
        assert_eq!(limit_with("0::/a/b\n", "a/b/memory.max", "max"), None);
        assert_eq!(limit_with("0::/a/b\n", "a/memory.max", "900"), Some(900));
        assert_eq!(limit_with("0::/a/b\n", "a/b/memory.high", "800"), Some(800));
        assert_eq!(limit_with("0::/a/b\n", "a/c/memory.max", "1"), Some(800));
        // A container sees its own group at the root, whatever its name outside.
        assert_eq!(
            limit_with("3:cpu:/\n2:memory:/pod/7\n", "memory/memory.limit_in_bytes", "700"),
            Some(700)
        );
    }
}
