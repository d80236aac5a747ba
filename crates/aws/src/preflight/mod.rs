//! Tries each permission that a config needs, and changes nothing.

mod findings;
mod launching;

use std::{sync::Arc, time::SystemTime};

use findings::{Findings, LAUNCHING, OBSERVING, PROVISIONING};
use spotlevel_config::{Config, Settings, probe_classes};
use spotlevel_core::model::{NodeClass, NodeIdentity, ResolvedClass};
use spotlevel_engine::cloud::{Cloud, CloudResult, Finding, ScoreQuery};

use super::{
    Aws, catalogue, class, error::During, images, instance_profile, metrics, prices, queue, scores,
    spot_requests,
};

const INTERRUPTIONS: &str = "interruptions";

/// An error means that nothing could be tried: AWS did not answer, or does not know the credentials.
pub async fn preflight(aws: &Aws, config: &Config, dry_run: bool) -> CloudResult<Vec<Finding>> {
    let settings = &config.settings;
    let mut findings = Findings::default();
    match catalogue::zones(aws).await {
        Err(error) if !error.is_denied() => return Err(error),
        zones => findings.of(OBSERVING).read("ec2:DescribeAvailabilityZones", zones),
    };
    observing(aws, settings, &mut findings).await;

    let mut classes = if settings.probes.costs_money() { probe_classes(config) } else { Vec::new() };
    let mut version = None;
    if settings.provisioner.enabled || settings.steer.enabled {
        version = cluster_version(aws, settings, &mut findings).await;
    }
    if settings.provisioner.enabled {
        let pools = settings.provisioner.handed_over(&config.pools);
        classes.extend(pools.filter_map(|pool| pool.class.clone()).map(Arc::unwrap_or_clone));
        match &settings.interruption_queue {
            Some(queue) => interruptions(aws, queue, &mut findings).await,
            None if dry_run => {}
            None => drop(findings.of(INTERRUPTIONS).read(spot_requests::DESCRIBE, aws.spot_warnings().await)),
        }
    }
    if let Some(cluster) =
        settings.cluster.name.as_ref().filter(|_| !classes.is_empty() || settings.probes.costs_money())
    {
        for (position, class) in classes.iter().enumerate() {
            if !classes[..position].contains(class) {
                let resolved = look_up(aws, class, version.as_deref(), &mut findings).await;
                if !dry_run {
                    launching::starting(aws, cluster, class, &resolved, &mut findings).await;
                }
            }
        }
        if !dry_run {
            launching::ending(aws, cluster, settings.probes.benchmark.enabled, &mut findings).await;
        }
    }
    Ok(findings.into_list())
}

/// Tries what the prober alone needs, in one of `probes.regions`.
pub async fn preflight_in_other_region(
    aws: &Aws,
    config: &Config,
    dry_run: bool,
) -> CloudResult<Vec<Finding>> {
    let mut config = config.for_other_region();
    let mut launches = false;
    for class in probe_classes(&config).iter().filter(|_| config.settings.probes.costs_money()) {
        launches |= !class::subnets(aws, class).await.is_err_and(|error| error.is_no_subnet());
    }
    if !launches {
        config.settings.probes.launch.subnets.clear();
    }
    let mut findings = preflight(aws, &config, dry_run).await?;
    findings.retain(|it| it.permission != prices::GET_PRODUCTS);
    Ok(findings)
}

async fn observing(aws: &Aws, settings: &Settings, findings: &mut Findings) {
    let ec2 = &aws.ec2;
    let types = ec2.describe_instance_types().dry_run(true).send().await;
    findings.of(OBSERVING).dry_run(types, "ec2:DescribeInstanceTypes");
    let offerings = ec2.describe_instance_type_offerings().dry_run(true).send().await;
    findings.of(OBSERVING).dry_run(offerings, "ec2:DescribeInstanceTypeOfferings");
    let history = ec2.describe_spot_price_history().start_time(SystemTime::now().into()).dry_run(true);
    findings.of(OBSERVING).dry_run(history.send().await, "ec2:DescribeSpotPriceHistory");
    if settings.probes.max_score_queries > 0 {
        // A real query would use up one of the day's few.
        let types = ["c5.large", "m5.large", "r5.large"].map(Into::into).into();
        let query = scores::request(aws, &ScoreQuery { types, target_vcpus: 2 }).dry_run(true);
        findings.of("placement scores").dry_run(query.send().await, "ec2:GetSpotPlacementScores");
    }
    if let Some(products) = prices::product_requests(aws).pop() {
        let page = products.max_results(1).send().await.during(prices::GET_PRODUCTS);
        findings.optional("on-demand prices").read(prices::GET_PRODUCTS, page);
    }
    if settings.cluster.observe || settings.steer.enabled {
        let instances = ec2.describe_instances().dry_run(true).send().await;
        findings.optional("reclaims of other nodes").dry_run(instances, "ec2:DescribeInstances");
    }
    if settings.cloudwatch.enabled {
        let no_data = aws.cloudwatch.put_metric_data().namespace(&settings.cloudwatch.namespace);
        findings.of("CloudWatch").invalid_request(no_data.send().await, metrics::PUT);
    }
}

async fn cluster_version(aws: &Aws, settings: &Settings, findings: &mut Findings) -> Option<String> {
    let given = &settings.cluster;
    let details = [&given.endpoint, &given.certificate_authority, &given.service_cidr, &given.version];
    let mut described = None;
    if let Some(name) = given.name.as_ref().filter(|_| details.iter().any(|detail| detail.is_none())) {
        let info = aws.cluster_info(name).await;
        described = match settings.steer.enabled {
            true => findings.optional("zonal shift").read("eks:DescribeCluster", info),
            false => findings.of(PROVISIONING).read("eks:DescribeCluster", info),
        };
    }
    if let Some(arn) = described.as_ref().and_then(|info| info.zonal_shift_arn.as_ref()) {
        let shifts = aws.shifted_zones(arn).await;
        findings.optional("zonal shift").read("arc-zonal-shift:GetManagedResource", shifts);
    }
    given.version.clone().or(described.map(|info| info.version))
}

async fn interruptions(aws: &Aws, name: &str, findings: &mut Findings) {
    let url = match queue::is_url(name) {
        true => Some(name.to_owned()),
        false => findings.of(INTERRUPTIONS).read(queue::GET_URL, queue::url(aws, name).await),
    };
    let Some(url) = url else { return };
    // A valid receive would hide a warning from the daemon.
    let too_many = aws.sqs.receive_message().queue_url(&url).max_number_of_messages(i32::MAX);
    findings.of(INTERRUPTIONS).invalid_request(too_many.send().await, queue::RECEIVE);
    let no_entries = aws.sqs.delete_message_batch().queue_url(&url).set_entries(Some(Vec::new()));
    findings.of(INTERRUPTIONS).invalid_request(no_entries.send().await, queue::DELETE);
}

/// Each part by itself, so that one denial does not hide the next.
async fn look_up(
    aws: &Aws,
    class: &NodeClass,
    version: Option<&str>,
    findings: &mut Findings,
) -> ResolvedClass {
    let mut resolved = ResolvedClass::default();
    let subnets = class::subnets(aws, class).await;
    resolved.subnets = findings.of(LAUNCHING).read(class::DESCRIBE_SUBNETS, subnets).unwrap_or_default();
    if !class.security_groups.is_empty() {
        let groups = class::security_groups(aws, class).await;
        resolved.security_groups =
            findings.of(LAUNCHING).read(class::DESCRIBE_GROUPS, groups).unwrap_or_default();
    }
    match images::resolve(aws, class, version).await {
        // No call was made: EKS's images go by the cluster's version, and the failure to learn that is listed.
        Ok(images) if images.is_empty() => {}
        Ok(images) => {
            for action in images::actions(class) {
                findings.of(LAUNCHING).allowed(action);
            }
            resolved.images = images;
        }
        Err(error) => findings.of(LAUNCHING).failed(&error),
    }
    let profile = instance_profile::resolve(aws, class).await;
    resolved.instance_profile = match class.identity {
        Some(NodeIdentity::Role(_)) => findings.of(PROVISIONING).read(instance_profile::LIST, profile),
        _ => profile.map_err(|error| findings.of(PROVISIONING).failed(&error)).ok(),
    }
    .flatten();
    resolved
}
