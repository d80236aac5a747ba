//! `spotlevel bench`.

use std::path::Path;

use serde_json::Value;
use spotlevel_bench::{load_results, suite::Host};

use crate::support::process::{Running, finish, isolated, project_path, spotlevel, tool};

/// A family of this machine's architecture, and one of the other.
const FAMILIES: [&str; 2] = if cfg!(target_arch = "aarch64") { ["c7g", "c7i"] } else { ["c7i", "c7g"] };

fn checked_results(report: &Value) -> Vec<(&str, &str)> {
    let kernels = report["kernels"].as_array().unwrap().iter();
    kernels.filter_map(|it| Some((it["name"].as_str()?, it["checkedResult"].as_str()?))).collect()
}

#[test]
fn the_json_describes_the_host_and_every_kernel_and_loads_as_a_result() {
    let threads = Host::describe().vcpus.to_string();
    let own_type = format!("{}.large", FAMILIES[0]);
    let arguments = ["bench", "--quick", "-o", "json", "--instance-type", &own_type, "--threads", &threads];
    let summary = tempfile::NamedTempFile::new().unwrap();
    let run = finish(spotlevel().args(arguments).arg("--summary-file").arg(summary.path()));
    assert_eq!(run.stderr.contains("debug build, so its figures mean nothing"), cfg!(debug_assertions));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &run.stdout).unwrap();

    let report = run.json();
    assert!(["amd64", "arm64"].contains(&report["host"]["arch"].as_str().unwrap()));
    assert!(report["host"]["cpu"].is_string() && report["score"].as_f64().unwrap() > 0.0);
    let kernels = report["kernels"].as_array().unwrap();
    assert_eq!(kernels.len(), 8);
    for kernel in kernels {
        let positive = |key: &str| kernel[key].as_f64().unwrap() > 0.0;
        assert!(kernel["unit"].is_string() && positive("singleThread") && positive("allThreads"), "{kernel}");
    }
    let is_noisy = report["noisy"] == true;
    for file in [file, summary] {
        let (performance, warnings) = load_results(&[file.path().into()]).unwrap();
        assert_eq!(performance.has_measured(&format!("{}.4xlarge", FAMILIES[0]).into()), !is_noisy);
        assert_eq!(warnings.concat().contains("was noisy"), is_noisy);
    }
}

#[test]
fn a_type_of_another_architecture_draws_a_warning_before_any_work() {
    for (family, warned) in FAMILIES.into_iter().zip([false, true]) {
        // Too many threads end the run early.
        let arguments = ["bench", "--threads", "65535", "--instance-type", &format!("{family}.large")];
        let said = finish(spotlevel().args(arguments)).stderr;
        assert_eq!(said.contains("will leave this result out"), warned, "{said}");
    }
}

#[test]
#[ignore = "needs every CPU for its busy loops"]
fn a_run_beside_busy_loops_is_flagged_as_noisy() {
    let busy_loop = |_| Running::start(isolated("sh").args(["-c", "while :; do :; done"]));
    let _neighbours: Vec<Running> = (0..Host::usable_threads().get()).map(busy_loop).collect();
    let run = finish(spotlevel().args(["bench", "--quick"])).success();
    assert!(run.stderr.contains("noisy run: the threads had a CPU for only"), "{}", run.stderr);
    assert!(run.stdout.trim_end().ends_with(": noisy"), "{}", run.stdout);
}

#[test]
fn bad_arguments_and_too_little_memory_are_refused_before_any_work() {
    for arguments in [["--threads", "0"], ["--instance-type", "c7g"]] {
        assert_eq!(finish(spotlevel().arg("bench").args(arguments)).code, Some(2));
    }
    let run = finish(spotlevel().args(["bench", "--threads", "65535"]));
    assert!(run.code == Some(1) && run.stderr.contains("pass fewer --threads"), "{}", run.stderr);
}

#[test]
#[ignore = "needs a cross compiler and qemu"]
fn the_kernels_compute_the_same_results_on_aarch64() {
    const TARGET: &str = "aarch64-unknown-linux-gnu";
    // Kept between runs. The project's lock file pins the same libraries as the program's.
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("standalone");
    let source = project_path("tests/suite/bench/standalone");
    std::fs::create_dir_all(&folder).unwrap();
    let manifest = std::fs::read_to_string(source.join("manifest.toml")).unwrap();
    let main = source.join("main.rs");
    std::fs::write(folder.join("Cargo.toml"), manifest.replace("main.rs", main.to_str().unwrap())).unwrap();
    std::fs::copy(project_path("Cargo.lock"), folder.join("Cargo.lock")).unwrap();

    let mut build = std::process::Command::new(tool("cross-cargo"));
    build.current_dir(&folder).args(["build", "--offline", "--release", "--target", TARGET]).envs([
        ("RUSTC", tool("cross-rustc")),
        ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", tool("aarch64-linux-gnu-gcc")),
        ("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc".into()),
        ("CARGO_TARGET_DIR", folder.clone()),
        ("CARGO_BUILD_BUILD_DIR", folder.clone()),
    ]);
    finish(&mut build).success();

    let program = folder.join(TARGET).join("release/standalone");
    let emulated =
        finish(isolated(tool("qemu-aarch64")).args(["-L", "/usr/aarch64-linux-gnu"]).arg(program)).json();
    let native = finish(spotlevel().args(["bench", "--quick", "--threads", "1", "-o", "json"])).json();
    assert_eq!(emulated["host"]["arch"], "arm64");
    assert_eq!(checked_results(&emulated).len(), 7);
    assert_eq!(checked_results(&emulated), checked_results(&native));
}
