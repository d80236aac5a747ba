//! The rules of spotlevel.yaml that span more than one key or file.

use base64::{Engine, prelude::BASE64_STANDARD};
use spotlevel_core::launch;

use super::{Config, Settings, error::suggestion};

pub struct Conflict {
    /// The key to point at, as in `cluster.name`.
    pub key: &'static str,
    pub message: String,
}

fn ensure(holds: bool, key: &'static str, message: &str) -> Result<(), Conflict> {
    if holds { Ok(()) } else { Err(Conflict { key, message: message.to_owned() }) }
}

pub fn check_settings(settings: &Settings) -> Result<(), Conflict> {
    let Settings { cluster, state, provisioner, steer, .. } = settings;
    ensure(
        !(steer.enabled && provisioner.enabled),
        "steer.enabled",
        "steering and the provisioner would each move nodes to close the same gap; enable only one of them",
    )?;
    ensure(
        !steer.enabled || steer.listen.port() == 0 || steer.listen != settings.listen,
        "steer.listen",
        "the status page is served there; give the webhook another port",
    )?;
    let named = cluster.name.as_ref().is_some_and(|name| !name.as_str().is_empty());
    ensure(
        named || !provisioner.enabled,
        "provisioner.enabled",
        "every instance is tagged with its owner; set cluster.name",
    )?;
    ensure(
        state.file.is_none() || state.config_map.is_none(),
        "state",
        "file and configMap are both given; keep one",
    )?;
    ensure(
        provisioner.max_launches_per_minute > 0,
        "provisioner.maxLaunchesPerMinute",
        "0 would launch nothing; give 1 or more, or use `spotlevel pause`",
    )?;

    let pod = &settings.probes.benchmark.pod;
    ensure(
        !pod.enabled || provisioner.enabled,
        "probes.benchmark.pod.enabled",
        "the pod runs only on nodes that spotlevel launches; set provisioner.enabled, or turn this off",
    )?;
    ensure(
        !pod.enabled || !pod.image.trim().is_empty(),
        "probes.benchmark.pod.image",
        "is needed; give the image that the daemon itself runs",
    )?;

    // Such a name would match nothing, so an exclusion would not hold.
    let region = settings.region.as_ref().map_or("", |region| region.as_str());
    for (key, zones) in
        [("cluster.zones", &cluster.zones), ("provisioner.excludeZones", &provisioner.exclude_zones)]
    {
        for zone in zones {
            let is_name = zone.as_str().starts_with(region) && zone.as_str().ends_with(char::is_lowercase);
            ensure(
                is_name,
                key,
                &format!("`{zone}` is not a zone of this region; give its name, such as eu-south-1a"),
            )?;
        }
    }

    // A slip in these would be paid for in instances that boot and never join.
    ensure(
        cluster.endpoint.as_ref().is_none_or(|url| url.starts_with("https://")),
        "cluster.endpoint",
        "is not the API server's URL; start it with https://",
    )?;
    ensure(
        cluster.certificate_authority.as_ref().is_none_or(|text| BASE64_STANDARD.decode(text.trim()).is_ok()),
        "cluster.certificateAuthority",
        "is not base64; copy certificate-authority-data from a kubeconfig",
    )?;
    ensure(
        cluster.service_cidr.as_deref().is_none_or(is_cidr),
        "cluster.serviceCidr",
        "write it like 172.20.0.0/16",
    )?;
    ensure(cluster.version.as_deref().is_none_or(is_minor_version), "cluster.version", "write it like 1.34")
}

fn is_cidr(text: &str) -> bool {
    text.split_once('/')
        .is_some_and(|(base, bits)| base.parse::<std::net::IpAddr>().is_ok() && bits.parse::<u8>().is_ok())
}

fn is_minor_version(text: &str) -> bool {
    text.strip_prefix("1.").is_some_and(|minor| minor.parse::<u8>().is_ok())
}

pub fn check_pools(config: &Config) -> Result<(), Conflict> {
    let provisioner = &config.settings.provisioner;
    let names: Vec<&str> = config.pools.iter().map(|pool| pool.name.as_str()).collect();
    // A name that no file defines may then be that of a pool in the cluster.
    let may_take_over = config.settings.reads_cluster_pools() && !provisioner.pools.is_empty();
    ensure(
        !names.is_empty() || may_take_over || (!provisioner.enabled && provisioner.pools.is_empty()),
        "provisioner",
        "there is no pool to provision; list NodePool or eksctl files under `pools`, or set cluster.pools and name \
         the pools to take over in provisioner.pools",
    )?;
    if let Some(unknown) =
        provisioner.pools.iter().find(|name| !may_take_over && !names.contains(&name.as_str()))
    {
        let message = format!("no pool file defines `{unknown}`; {}", suggestion(unknown.as_str(), &names));
        return Err(Conflict { key: "provisioner.pools", message });
    }
    for pool in provisioner.handed_over(&config.pools).filter(|_| provisioner.enabled) {
        // Such a pool is held back alone, so that its running nodes and the other pools are still looked after.
        if !pool.refused_fields.is_empty() {
            continue;
        }
        if let Some(reason) = launch::refusal(pool) {
            let place = config.places.of(&pool.name, None).map(|it| format!(" ({it})")).unwrap_or_default();
            let message = format!(
                "pool `{}`{place} cannot be launched: {reason}, or leave it out of provisioner.pools",
                pool.name
            );
            return Err(Conflict { key: "provisioner.enabled", message });
        }
    }
    Ok(())
}
