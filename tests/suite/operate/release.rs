//! The release script, on a tiny program in spotlevel's place: the real one takes most of an hour.

use std::{fs, path::Path};

use super::fixture::assert_has_all;
use crate::support::process::{Finished, finish, isolated, project_path, tool};

fn release(root: &Path, architectures: &[&str]) -> Finished {
    let mut script = isolated(project_path("deploy/release.sh"));
    finish(
        script
            .current_dir(root)
            .args(architectures)
            .env("CARGO_HOME", root)
            .envs([("CARGO", tool("cross-cargo")), ("RUSTC", tool("cross-rustc"))]),
    )
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_release_is_a_binary_for_each_architecture_and_their_checksums() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let package = "name = \"spotlevel\"\nversion = \"0.1.0\"\n";
    fs::create_dir(root.join("src")).unwrap();
    fs::write(root.join("src/main.rs"), "fn main() {}").unwrap();
    fs::write(root.join("Cargo.toml"), format!("[package]\n{package}edition = \"2024\"\n")).unwrap();
    fs::write(root.join("Cargo.lock"), format!("version = 4\n\n[[package]]\n{package}")).unwrap();

    release(root, &[]).success();
    let dist = root.join("dist");
    let checked = finish(isolated("sha256sum").current_dir(&dist).args(["--check", "SHA256SUMS"])).success();
    assert_eq!(checked.stdout, "spotlevel-linux-amd64: OK\nspotlevel-linux-arm64: OK\n");
    for (arch, machine) in [("arm64", "AArch64"), ("amd64", "X86-64")] {
        let header = finish(isolated("readelf").arg("-h").arg(dist.join(format!("spotlevel-linux-{arch}"))));
        assert_has_all(&header.success().stdout, &[machine]);
    }

    let refused = release(root, &["riscv"]);
    assert_eq!(refused.code, Some(1));
    assert_has_all(&refused.stderr, &["use arm64 or amd64"]);
    assert!(dist.join("SHA256SUMS").exists(), "a mistyped name removed the last release");
}
