//! What docs/architecture.md says of the workspace.

use std::{fs, process::Command};

use crate::support::process::{finish, project_path};

#[test]
fn core_depends_on_no_async_runtime_sdk_or_kubernetes_client() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(project_path("."))
        .args("tree --frozen --prefix none -e normal -p spotlevel-core".split(' '));
    let tree = finish(&mut cargo).success().stdout;
    assert!(tree.contains("\nserde "), "{tree}");
    for barred in ["tokio", "aws-", "kube", "k8s-", "spotlevel"] {
        assert!(!tree.contains(&format!("\n{barred}")), "{barred} is in\n{tree}");
    }
}

#[test]
fn every_file_that_the_manual_links_to_exists() {
    let pages = fs::read_dir(project_path("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut links = 0;
    for page in
        pages.chain([project_path("README.md")]).filter(|it| it.extension().is_some_and(|it| it == "md"))
    {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            if !target.is_empty() && !target.contains("://") {
                assert!(page.parent().unwrap().join(target).exists(), "{}: {target}", page.display());
                links += 1;
            }
        }
    }
    assert!(links > 50, "{links}");
}
