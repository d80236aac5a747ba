//! Finds a node class's machine images, in SSM's public parameters or by search.

use aws_sdk_ec2::types::{ArchitectureValues, Filter};
use futures::future::try_join_all;
use itertools::Itertools;
use spotlevel_core::model::{Arch, Image, ImageFamily, ImageTerm, ImageVariant, NodeClass};
use spotlevel_engine::cloud::CloudResult;

use super::{
    Aws,
    error::During,
    paging::all_pages,
    selectors::{filters, no_match},
    tags::filter,
};

const GET_PARAMETER: &str = "ssm:GetParameter";
const DESCRIBE_IMAGES: &str = "ec2:DescribeImages";

/// The builds that EKS publishes.
const BUILDS: [(Arch, ImageVariant); 5] = [
    (Arch::Amd64, ImageVariant::Standard),
    (Arch::Arm64, ImageVariant::Standard),
    (Arch::Amd64, ImageVariant::Nvidia),
    (Arch::Arm64, ImageVariant::Nvidia),
    (Arch::Amd64, ImageVariant::Neuron),
];

/// An SSM parameter that AWS keeps pointing at an image.
struct Published {
    parameter: String,
    arch: Arch,
    variant: Option<ImageVariant>,
}

/// An image with its creation date, which sorts as text.
type Dated = (String, Image);

pub(super) async fn resolve(
    aws: &Aws,
    class: &NodeClass,
    kubernetes_version: Option<&str>,
) -> CloudResult<Vec<Image>> {
    let (mut published, mut searched) = (Vec::new(), Vec::new());
    for term in terms(class) {
        match term {
            ImageTerm::Alias { release, family } => {
                let family = family.as_ref().unwrap_or(&class.family);
                let builds = kubernetes_version.map(|it| eks_builds(family, it, release.as_deref()));
                published.extend(look_up(aws, class, builds.unwrap_or_default()).await?);
            }
            ImageTerm::Minimal => published.extend(look_up(aws, class, minimal_builds()).await?),
            ImageTerm::SsmParameter(name) => {
                let absent =
                    || no_match(GET_PARAMETER, class, &format!("names `{name}`, which does not exist"));
                let id = parameter(aws, name).await?.ok_or_else(absent)?;
                searched.extend(search(aws, vec![filter("image-id", &id)], &[]).await?);
            }
            ImageTerm::Search { term, owner } => {
                let owners = match owner {
                    Some(owner) => vec![owner.as_str()],
                    // Anyone can publish an image under any name.
                    None if term.id.is_none() && term.name.is_some() => vec!["self", "amazon"],
                    None => Vec::new(),
                };
                if let Some(filters) = filters(term, "image-id", "name") {
                    searched.extend(search(aws, filters, &owners).await?);
                }
            }
        }
    }
    searched.sort_by(|(a_date, a), (b_date, b)| (b_date, &b.id).cmp(&(a_date, &a.id)));
    published.extend(searched.into_iter().map(|(_, image)| image).dedup());
    if published.is_empty() && class.images.iter().any(|term| !matches!(term, ImageTerm::Alias { .. })) {
        return Err(no_match(DESCRIBE_IMAGES, class, "selects no image"));
    }
    Ok(published)
}

/// The IAM actions that finding the class's images takes.
pub(super) fn actions(class: &NodeClass) -> Vec<&'static str> {
    let of_term = |term: &ImageTerm| match term {
        ImageTerm::Alias { .. } | ImageTerm::Minimal => vec![GET_PARAMETER],
        ImageTerm::SsmParameter(_) => vec![GET_PARAMETER, DESCRIBE_IMAGES],
        ImageTerm::Search { .. } => vec![DESCRIBE_IMAGES],
    };
    terms(class).iter().flat_map(of_term).collect()
}

fn terms(class: &NodeClass) -> &[ImageTerm] {
    static LATEST: [ImageTerm; 1] = [ImageTerm::Alias { release: None, family: None }];
    if class.images.is_empty() { &LATEST } else { &class.images }
}

fn eks_builds(family: &ImageFamily, kubernetes: &str, release: Option<&str>) -> Vec<Published> {
    let build = |(arch, variant): (Arch, ImageVariant)| {
        let machine = machine(arch);
        let parameter = match family {
            ImageFamily::Al2023 => {
                let name = release.map_or("recommended".to_owned(), |release| {
                    format!("amazon-eks-node-al2023-{machine}-{variant}-{kubernetes}-{release}")
                });
                format!(
                    "/aws/service/eks/optimized-ami/{kubernetes}/amazon-linux-2023/{machine}/{variant}/{name}/image_id"
                )
            }
            ImageFamily::Bottlerocket => {
                // The standard image carries the Neuron driver.
                let flavour = if variant == ImageVariant::Nvidia { "-nvidia" } else { "" };
                let release = release.map_or("latest", |release| release.trim_start_matches('v'));
                format!(
                    "/aws/service/bottlerocket/aws-k8s-{kubernetes}{flavour}/{machine}/{release}/image_id"
                )
            }
            ImageFamily::Custom | ImageFamily::Unsupported(_) => return None,
        };
        Some(Published { parameter, arch, variant: Some(variant) })
    };
    BUILDS.into_iter().filter_map(build).collect()
}

fn minimal_builds() -> Vec<Published> {
    const PREFIX: &str = "/aws/service/ami-amazon-linux-latest/al2023-ami-minimal-kernel-default";
    let build = |&arch| Published { parameter: format!("{PREFIX}-{}", machine(arch)), arch, variant: None };
    Arch::ALL.iter().map(build).collect()
}

fn machine(arch: Arch) -> &'static str {
    match arch {
        Arch::Arm64 => "arm64",
        Arch::Amd64 => "x86_64",
    }
}

/// A release need not have every build, but it must have one.
async fn look_up(aws: &Aws, class: &NodeClass, builds: Vec<Published>) -> CloudResult<Vec<Image>> {
    let ids = try_join_all(builds.iter().map(|build| parameter(aws, &build.parameter))).await?;
    let image =
        |(build, id): (&Published, Option<String>)| Some(Image::new(id?.into(), build.arch, build.variant));
    let images: Vec<_> = builds.iter().zip(ids).filter_map(image).collect();
    match builds.first() {
        Some(first) if images.is_empty() => {
            let what = format!("needs an image that AWS does not publish: there is no {}", first.parameter);
            Err(no_match(GET_PARAMETER, class, &what))
        }
        _ => Ok(images),
    }
}

async fn parameter(aws: &Aws, name: &str) -> CloudResult<Option<String>> {
    match Box::pin(aws.ssm.get_parameter().name(name).send()).await.during(GET_PARAMETER) {
        Ok(reply) => Ok(reply.parameter.and_then(|parameter| parameter.value)),
        Err(error) if error.code == "ParameterNotFound" => Ok(None),
        Err(error) => Err(error),
    }
}

async fn search(aws: &Aws, filters: Vec<Filter>, owners: &[&str]) -> CloudResult<Vec<Dated>> {
    let request = aws.ec2.describe_images().set_filters(Some(filters)).filters(filter("state", "available"));
    // A pinned image must not vanish on the day that it is deprecated.
    let request = request.include_deprecated(true).max_results(1000);
    let request = owners.iter().fold(request, |request, owner| request.owners(*owner));
    let dated = |it: &aws_sdk_ec2::types::Image| {
        let arch = match it.architecture()? {
            ArchitectureValues::Arm64 => Arch::Arm64,
            ArchitectureValues::X8664 => Arch::Amd64,
            _ => return None,
        };
        let created = it.creation_date().unwrap_or_default().to_owned();
        let root_device = it.root_device_name()?.to_owned();
        Some((created, Image { id: it.image_id()?.into(), arch, variant: None, root_device }))
    };
    all_pages(
        DESCRIBE_IMAGES,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.images().iter().filter_map(dated).collect(), page.next_token),
    )
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arm_nvidia(family: &ImageFamily, release: Option<&str>) -> String {
        let mut builds = eks_builds(family, "1.34", release).into_iter();
        builds
            .find(|it| it.arch == Arch::Arm64 && it.variant == Some(ImageVariant::Nvidia))
            .unwrap()
            .parameter
    }

    #[test]
    fn a_pinned_release_has_a_parameter_of_its_own() {
        let al2023 = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/arm64/nvidia";
        assert_eq!(arm_nvidia(&ImageFamily::Al2023, None), format!("{al2023}/recommended/image_id"));
        assert_eq!(
            arm_nvidia(&ImageFamily::Al2023, Some("v20251007")),
            format!("{al2023}/amazon-eks-node-al2023-arm64-nvidia-1.34-v20251007/image_id")
        );
        let bottlerocket = "/aws/service/bottlerocket/aws-k8s-1.34-nvidia/arm64";
        assert_eq!(arm_nvidia(&ImageFamily::Bottlerocket, None), format!("{bottlerocket}/latest/image_id"));
        assert_eq!(
            arm_nvidia(&ImageFamily::Bottlerocket, Some("v1.47.0")),
            format!("{bottlerocket}/1.47.0/image_id")
        );
    }
}
