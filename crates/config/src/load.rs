//! spotlevel.yaml, and the files that it points to.

use std::path::{Path, PathBuf};

use spotlevel_bench as bench;

use super::{
    Config, ConfigError, Settings,
    consistency::{self, Conflict},
    error::Problem,
    objects::ObjectReader,
    sources::{Source, files_under, identity},
    yaml::{self, Documents, Node, only_document, parse_strict},
};
use crate::{probing, profile::Profile};

pub fn load(path: &Path) -> Result<Config, ConfigError> {
    let (settings, root) = read_settings(path)?;
    let near = |key: &str, message: String| {
        let nodes = key.split('.').scan(&root, |node, step| node.get(step).inspect(|child| *node = child));
        Problem::new(nodes.last().unwrap_or(&root).line, message).in_file(&path.display().to_string())
    };
    let at = |Conflict { key, message }| near(key, format!("{key}: {message}"));
    consistency::check_settings(&settings).map_err(at)?;

    let mut reader = ObjectReader::default();
    for file in files_under(&settings.pools)?.iter().filter(|file| identity(file) != identity(path)) {
        let source = Source::open(file)?;
        // To take this for "no pools" would be to drop them from a running daemon.
        if source.text.trim().is_empty() {
            return Err(ConfigError::at(
                source.name,
                "this file is empty, as a failed export leaves it; fill it or remove it",
            ));
        }
        reader.read(&source.name, &source.text)?;
    }
    let inputs = reader.finish()?;
    let (performance, hardware_warnings) = bench::load_results(&settings.hardware.results)
        .map_err(|message| at(Conflict { key: "hardware.results", message }))?;
    let mut config = Config {
        profiles: profiles(&settings)?,
        settings,
        pools: inputs.pools,
        classes: inputs.classes,
        places: inputs.places,
        implied_region: inputs.region,
        performance,
        warnings: [inputs.warnings, hardware_warnings].concat(),
    };
    consistency::check_pools(&config).map_err(at)?;
    // The prober's messages open with the key that they are about.
    probing::check_probes(&config)
        .map_err(|message| near(message.split(' ').next().unwrap_or_default(), message.clone()))?;
    for pool in &config.pools {
        let warning = bench::mix_warning(&pool.work_mix, &config.performance);
        config.warnings.extend(warning.map(|warning| format!("pool `{}`: {warning}", pool.name)));
    }
    Ok(config)
}

fn read_settings(path: &Path) -> Result<(Settings, Node), ConfigError> {
    if path.is_dir() {
        return Err(ConfigError::at(
            path.display(),
            "this is a folder; name spotlevel.yaml, or pass pool files with -f",
        ));
    }
    let Source { name, text } = Source::open(path)?;
    let root = settings_document(&text).map_err(|problem| problem.in_text(&name, &text))?;
    let mut settings: Settings = root.parse("").map_err(|problem| problem.in_text(&name, &text))?;

    let path = std::path::absolute(path).map_err(|error| ConfigError::at(&name, error))?;
    let folder = path.parent().unwrap_or(&path);
    let lists = [&mut settings.pools, &mut settings.probes.profiles, &mut settings.hardware.results];
    let tls =
        settings.steer.enabled.then_some([&mut settings.steer.tls.certificate, &mut settings.steer.tls.key]);
    let single =
        settings.state.file.iter_mut().chain(&mut settings.history.dir).chain(tls.into_iter().flatten());
    for path in lists.into_iter().flatten().chain(single) {
        *path = folder.join(&path);
    }
    Ok((settings, root))
}

fn settings_document(text: &str) -> Result<Node, Problem> {
    let first = Documents::new(&yaml::prepare(text)).next_document()?;
    match first.as_ref().and_then(|it| it.get("apiVersion")) {
        Some(node) => Err(Problem::new(
            node.line,
            "this is a manifest, not spotlevel.yaml; pass it with -f, or list it under `pools` in spotlevel.yaml",
        )),
        None => only_document(text),
    }
}

fn profiles(settings: &Settings) -> Result<Vec<Profile>, ConfigError> {
    let mut profiles: Vec<Profile> = Vec::new();
    for file in files_under(&settings.probes.profiles)? {
        let Source { name, text } = Source::open(&file)?;
        let profile: Profile = parse_strict(&name, &text)?;
        if profiles.iter().any(|other| other.name == profile.name) {
            return Err(ConfigError::at(
                name,
                format!("another profile is named `{}`; rename one", profile.name),
            ));
        }
        profiles.push(profile);
    }
    Ok(profiles)
}

/// The config file and every file that it names, as far as it can be read.
pub fn files_of(config: &Path) -> Vec<PathBuf> {
    let named = read_settings(config)
        .map(|(settings, _)| [settings.pools, settings.probes.profiles, settings.hardware.results].concat());
    let files = named
        .into_iter()
        .flatten()
        .flat_map(|path| files_under(std::slice::from_ref(&path)).unwrap_or_else(|_| vec![path]));
    [config.to_owned()].into_iter().chain(files).collect()
}
