//! The manual's examples of probing, recommending and buying speed give the output that it shows.
//!
//! Set `SPOTLEVEL_WRITE_EXAMPLES` to write the output into the pages.

use std::{fs, path::Path};

use spotlevel_core::model::Arch;
use spotlevel_sim::Offerings;

use super::{daily::set_scores, rig::B};
use crate::support::{
    process::{finish, input, isolated, project_path, spotlevel},
    wire::Wire,
};

/// Runs each `console` block in order, in one folder. A `yaml` block whose first line is `# NAME` is saved as that file.
fn replay(page: &str, least_commands: usize) {
    let (wire, folder) = (Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap());
    let _other = wire.add_region("eu-west-1");
    set_scores(&wire, [3, 1, 9]);
    wire.region.set_depth(&Offerings::spot_in(B).arch(Arch::Arm64), Some(0));
    fs::copy(input("cases/live-probe-hides-best-zone.yaml"), folder.path().join("pools.yaml")).unwrap();
    let programs = Path::new(spotlevel().get_program()).parent().unwrap().display().to_string();
    let run = |command: &str| {
        let mut shell = isolated("sh");
        shell.current_dir(folder.path()).args([
            "-c",
            &format!("PATH=\"$0:$PATH\"; exec 2>&1; {command}"),
            &programs,
        ]);
        let output =
            finish(shell.env("AWS_ENDPOINT_URL", wire.url()).env("HOME", folder.path())).success().stdout;
        format!("$ {command}\n{output}")
    };
    let (path, mut commands) = (project_path(page), 0);
    let written = fs::read_to_string(&path).unwrap();
    let blocks = written.split("```").map(|block| {
        if let Some((name, text)) = block.strip_prefix("yaml\n# ").and_then(|rest| rest.split_once('\n')) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let Some(session) = block.strip_prefix("console\n") else { return block.to_owned() };
        let typed = session.lines().filter_map(|line| line.strip_prefix("$ ")).inspect(|_| commands += 1);
        format!("console\n{}", typed.map(run).collect::<String>())
    });
    let real = blocks.collect::<Vec<_>>().join("```");
    assert!(commands >= least_commands, "{commands}");
    if std::env::var_os("SPOTLEVEL_WRITE_EXAMPLES").is_some() {
        fs::write(&path, &real).unwrap();
    }
    let written = fs::read_to_string(&path).unwrap();
    assert_eq!(written.lines().zip(real.lines()).find(|(shown, real)| shown != real), None, "in {page}");
    assert_eq!(written.len(), real.len());
}

#[test]
fn the_probing_page_shows_real_output() {
    replay("docs/probing.md", 4);
}

#[test]
fn the_recommend_page_shows_real_output() {
    replay("docs/recommend.md", 4);
}

#[test]
fn the_hardware_page_shows_real_output() {
    replay("docs/hardware.md", 3);
}
