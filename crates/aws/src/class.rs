//! Finds a node class's subnets, security groups and instance profile.

use std::collections::{BTreeMap, BTreeSet};

use spotlevel_core::model::{NodeClass, ResolvedClass, SecurityGroupId, Subnet};
use spotlevel_engine::cloud::CloudResult;

use super::{
    Aws, images, instance_profile,
    paging::all_pages,
    selectors::{filters, no_match},
};

pub(super) const DESCRIBE_SUBNETS: &str = "ec2:DescribeSubnets";
pub(super) const DESCRIBE_GROUPS: &str = "ec2:DescribeSecurityGroups";

pub(super) async fn resolve(
    aws: &Aws,
    class: &NodeClass,
    kubernetes_version: Option<&str>,
) -> CloudResult<ResolvedClass> {
    let (subnets, security_groups, images, instance_profile) = tokio::try_join!(
        subnets(aws, class),
        security_groups(aws, class),
        images::resolve(aws, class, kubernetes_version),
        instance_profile::resolve(aws, class),
    )?;
    Ok(ResolvedClass { subnets, security_groups, images, instance_profile })
}

pub(super) async fn subnets(aws: &Aws, class: &NodeClass) -> CloudResult<Vec<Subnet>> {
    let subnet = |it: &aws_sdk_ec2::types::Subnet| {
        Some(Subnet {
            id: it.subnet_id()?.into(),
            zone: it.availability_zone()?.into(),
            free_addresses: it.available_ip_address_count()?.try_into().ok()?,
        })
    };
    let mut found = BTreeMap::new();
    for filters in class.subnets.iter().filter_map(|term| filters(term, "subnet-id", "tag:Name")) {
        let request = aws.ec2.describe_subnets().set_filters(Some(filters)).max_results(1000);
        let pages = all_pages(
            DESCRIBE_SUBNETS,
            |token| request.clone().set_next_token(token).send(),
            |page| (page.subnets().iter().filter_map(subnet).collect(), page.next_token),
        );
        found.extend(pages.await?.into_iter().map(|subnet| (subnet.id.clone(), subnet)));
    }
    if found.is_empty() && !class.subnets.is_empty() {
        return Err(no_match(DESCRIBE_SUBNETS, class, "selects no subnet"));
    }
    Ok(found.into_values().collect())
}

pub(super) async fn security_groups(aws: &Aws, class: &NodeClass) -> CloudResult<Vec<SecurityGroupId>> {
    let id = |it: &aws_sdk_ec2::types::SecurityGroup| it.group_id().map(SecurityGroupId::from);
    let mut found = BTreeSet::new();
    for filters in class.security_groups.iter().filter_map(|term| filters(term, "group-id", "group-name")) {
        let request = aws.ec2.describe_security_groups().set_filters(Some(filters)).max_results(1000);
        let pages = all_pages(
            DESCRIBE_GROUPS,
            |token| request.clone().set_next_token(token).send(),
            |page| (page.security_groups().iter().filter_map(id).collect(), page.next_token),
        );
        found.extend(pages.await?);
    }
    // With none, EC2 would quietly use the VPC's default group.
    if found.is_empty() && !class.security_groups.is_empty() {
        return Err(no_match(DESCRIBE_GROUPS, class, "selects no security group"));
    }
    Ok(found.into_iter().collect())
}
