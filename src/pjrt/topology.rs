//! `PJRT_TopologyDescription`: a client's devices, or imagined ones to compile for.

use bytes::Bytes;

use super::abi::{In, InSlice, OutBytes, OutSlice, calls};
use super::client::{Client, VERSION};
use super::description::{Description, DeviceInfo};
use super::named_value::NamedValue;
use crate::boundary::give;
use crate::error::{Result, ensure, error};
use crate::ir::{MAX_DEVICES, MemoryKind, digest_of, little_endian};
use crate::runtime::Settings;
use crate::target::{Profile, Target};

pub struct Topology {
    /// Boxed, so that this is the array of handles too.
    pub(super) descriptions: Box<[Box<Description>]>,
    /// What programs are compiled for.
    pub(super) target: Target,
    serialized: Bytes,
}

impl Topology {
    pub(super) fn new(devices: Vec<DeviceInfo>, target: Target) -> Result<Self> {
        let serialized = serde_json::to_vec(&(&devices, Profile::of(&target, String::new())));
        let serialized = serialized.map_err(|cause| error!(Internal, "{cause}"))?.into();
        let descriptions =
            (0..).zip(devices).map(|(id, info)| Box::new(Description::new(id, info))).collect();
        Ok(Self { descriptions, target, serialized })
    }

    /// A stored profile, and how many of that device: `rtx4090:4`.
    fn named(name: &str) -> Result<Self> {
        let (profile, count) = name.split_once(':').unwrap_or((name, "1"));
        let usage =
            || format!("the topology {name:?} must be a profile and a number of devices, such as rtx4090:4");
        let mut settings = Settings::default();
        settings.set("profile", profile).map_err(|cause| cause.context(usage()))?;
        let count = count.parse().ok().filter(|count| (1..=MAX_DEVICES).contains(count));
        let (profile, count) =
            settings.profile.zip(count).ok_or_else(|| error!(InvalidArgument, "{}", usage()))?;
        let info = DeviceInfo {
            process: 0,
            name: profile.name.into(),
            device_type: "profile".into(),
            driver: profile.source.clone(),
            uuid: String::new(),
        };
        Self::new(vec![info; count], profile.target())
    }
}

calls!(
    fn Client_TopologyDescription(client: In<Client>, topology: *const Topology) {
        *topology = &client.get()?.topology;
    }

    fn TopologyDescription_Create(
        topology_name: InSlice<u8>,
        create_options: InSlice<NamedValue>,
        topology: *mut Topology,
    ) {
        ensure!(
            create_options.get("create_options")?.is_empty(),
            InvalidArgument,
            "a topology takes no options"
        );
        *topology = give(Topology::named(topology_name.text("topology_name")?)?);
    }

    fn TopologyDescription_Destroy(topology: Option<Box<Topology>>) {
        topology.take();
    }

    fn TopologyDescription_PlatformName(_topology: In<Topology>, platform_name: OutSlice<u8>) {
        platform_name.show("vulkan");
    }

    fn TopologyDescription_PlatformVersion(_topology: In<Topology>, platform_version: OutSlice<u8>) {
        platform_version.show(&*VERSION);
    }

    fn TopologyDescription_GetDeviceDescriptions(
        topology: In<Topology>,
        descriptions: OutSlice<Box<Description>>,
    ) {
        descriptions.show(&topology.get()?.descriptions);
    }

    fn TopologyDescription_Attributes(_topology: In<Topology>, attributes: OutSlice<NamedValue>) {
        attributes.show(&[]);
    }

    fn TopologyDescription_GetMemorySpaceKindIds(
        _topology: In<Topology>,
        memory_space_kind_ids: OutSlice<i32>,
    ) {
        static IDS: [i32; 3] =
            [MemoryKind::Device as i32, MemoryKind::PinnedHost as i32, MemoryKind::UnpinnedHost as i32];
        memory_space_kind_ids.show(&IDS);
    }

    fn TopologyDescription_Serialize(topology: In<Topology>, serialized_bytes: OutBytes) {
        serialized_bytes.give(topology.get()?.serialized.clone());
    }

    fn TopologyDescription_Deserialize(serialized_topology: InSlice<u8>, topology: *mut Topology) {
        let (devices, profile): (Vec<DeviceInfo>, Profile) =
            serde_json::from_slice(serialized_topology.get("serialized_topology")?).map_err(|cause| {
                error!(InvalidArgument, "the bytes are not a topology of this release: {cause}")
            })?;
        *topology = give(Topology::new(devices, profile.target())?);
    }

    // Hosts key their caches by it, and a blob suits any driver, so only the devices' kinds and places count.
    fn TopologyDescription_Fingerprint(topology: In<Topology>, fingerprint: u64) {
        let devices: Vec<_> =
            topology.get()?.descriptions.iter().map(|it| (it.info.process, &it.info.name)).collect();
        *fingerprint = little_endian(&digest_of(devices)[..8]);
    }
);
