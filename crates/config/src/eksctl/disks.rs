//! A node group's disks, with eksctl's defaults.

use spotlevel_core::model::{Disk, ImageFamily, NodeClass};

use crate::{error::Problem, limits::MOST_DISK_GIB, yaml::Field};

const DEFAULT_GIB: u32 = 80;
const DEFAULT_TYPE: &str = "gp3";
const DEFAULT_IO1_IOPS: u32 = 100;

pub struct Disks {
    /// Its device is empty where the family decides it.
    main: Disk,
    additional: Vec<Disk>,
}

impl Disks {
    pub fn read(group: &Field<'_>) -> Result<Self, Problem> {
        let additional = group.get("additionalVolumes").items()?;
        Ok(Self {
            main: disk(group)?,
            additional: additional.iter().map(additional_disk).collect::<Result<_, _>>()?,
        })
    }

    pub fn lay_over(self, class: &mut NodeClass) {
        if self.main != Disk::default() || class.disks.is_empty() {
            put_main_disk(class, self.main);
        }
        class.disks.retain(|disk| self.additional.iter().all(|it| it.device != disk.device));
        class.disks.extend(self.additional);
    }
}

fn put_main_disk(class: &mut NodeClass, given: Disk) {
    let device = if given.device.is_empty() { class.family.main_device().to_owned() } else { given.device };
    let below = class.disks.iter().find(|disk| disk.device == device).cloned().unwrap_or_default();
    class.disks = class.disks_or_default();
    class.disks.retain(|disk| disk.device != device);
    // eksctl encrypts Bottlerocket's system disk with the same key.
    if class.family == ImageFamily::Bottlerocket && given.kms_key.is_some() {
        for disk in class.disks.iter_mut().filter(|disk| disk.kms_key.is_none()) {
            (disk.encrypted, disk.kms_key) = (Some(true), given.kms_key.clone());
        }
    }
    class.disks.push(with_defaults(Disk {
        device,
        size_gib: given.size_gib.or(below.size_gib).or(Some(DEFAULT_GIB)),
        volume_type: given.volume_type.or(below.volume_type),
        iops: given.iops.or(below.iops),
        throughput: given.throughput.or(below.throughput),
        encrypted: given.encrypted.or(below.encrypted).or(Some(true)),
        kms_key: given.kms_key.or(below.kms_key),
        holds_pods: true,
        ..below
    }));
}

fn with_defaults(disk: Disk) -> Disk {
    let volume_type = disk.volume_type.unwrap_or_else(|| DEFAULT_TYPE.to_owned());
    let iops = disk.iops.or((volume_type == "io1").then_some(DEFAULT_IO1_IOPS));
    Disk { volume_type: Some(volume_type), iops, ..disk }
}

fn disk(field: &Field<'_>) -> Result<Disk, Problem> {
    Ok(Disk {
        device: field.get("volumeName").or_default()?,
        size_gib: field.get("volumeSize").count(MOST_DISK_GIB)?.filter(|size| *size > 0),
        volume_type: field.get("volumeType").text()?,
        iops: field.get("volumeIOPS").optional()?,
        throughput: field.get("volumeThroughput").optional()?,
        encrypted: field.get("volumeEncrypted").optional()?,
        kms_key: field.get("volumeKmsKeyID").text()?,
        ..Disk::default()
    })
}

fn additional_disk(field: &Field<'_>) -> Result<Disk, Problem> {
    let given = disk(field)?;
    let snapshot = field.get("snapshotID").text()?;
    let size_gib = given.size_gib.or(snapshot.is_none().then_some(DEFAULT_GIB));
    Ok(with_defaults(Disk { device: field.get("volumeName").required()?, size_gib, snapshot, ..given }))
}
