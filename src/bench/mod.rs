//! Measuring how much work a machine does.

/// The `probes.benchmark` section of spotlevel.yaml.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BenchmarkSettings {
    pub enabled: bool,
}

/// The `hardware` section of spotlevel.yaml.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HardwareSettings {
    pub results: Vec<std::path::PathBuf>,
}

/// Reads the files of `hardware.results`, with warnings.
pub fn load_results(
    _settings: &HardwareSettings,
) -> Result<(crate::model::Performance, Vec<String>), String> {
    Ok(Default::default())
}
