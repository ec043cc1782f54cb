//! Filters of the Windows Filtering Platform.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{FWP_E_FILTER_NOT_FOUND, FWP_E_SUBLAYER_NOT_FOUND, HANDLE};
use windows_sys::Win32::NetworkManagement::WindowsFilteringPlatform::*;
use windows_sys::Win32::System::Rpc::RPC_C_AUTHN_DEFAULT;
use windows_sys::core::GUID;

use super::{Buffer, check_code, text_at, unless, wide};
use crate::setup::network::{Filter, FilterLayer, MATCH_FILTER, PortRange, Verdict};

const NAME: &str = "Hedgerow sandbox";
/// The weights are those that sandbox-runtime ships with.
const SUBLAYER_WEIGHT: u16 = 0x8000;
const BLOCK_WEIGHT: u64 = 0x0F40 << 48;
const PERMIT_WEIGHT: u64 = 0x0F80 << 48;
const _: () = assert!(MATCH_FILTER == FWP_ACTRL_MATCH_FILTER);
const ABSENT: [u32; 2] =
    [FWP_E_FILTER_NOT_FOUND.cast_unsigned(), FWP_E_SUBLAYER_NOT_FOUND.cast_unsigned()];

/// A session. Dropping it aborts a transaction that was not committed.
pub(crate) struct Engine(HANDLE);

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: the session is open, and nothing uses it afterwards.
        unsafe { FwpmEngineClose0(self.0) };
    }
}

impl Engine {
    pub(super) fn open() -> io::Result<Self> {
        Self::open_with(0)
    }

    fn open_with(flags: u32) -> io::Result<Self> {
        let (session, mut engine) = (FWPM_SESSION0 { flags, ..Default::default() }, null_mut());
        let service = RPC_C_AUTHN_DEFAULT.cast_unsigned();
        // SAFETY: the null pointers are optional, and the other two are to live locals.
        check_code(unsafe { FwpmEngineOpen0(null(), service, null(), &session, &mut engine) })?;
        Ok(Self(engine))
    }

    /// A dynamic session with `filters`, which Windows deletes when it closes or this process dies.
    pub(super) fn with_trial(sublayer: u128, filters: &[Filter]) -> io::Result<Self> {
        let (engine, sublayer) =
            (Self::open_with(FWPM_SESSION_FLAG_DYNAMIC)?, GUID::from_u128(sublayer));
        // With keys of the engine's choosing, so that none can collide with a lasting one.
        let unkeyed = |filter: &Filter| Filter { key: 0, ..filter.clone() };
        filters.iter().try_for_each(|filter| engine.add_filter(sublayer, &unkeyed(filter), 0))?;
        Ok(engine)
    }

    pub(super) fn description(&self, key: u128) -> io::Result<Option<String>> {
        let mut filter = null_mut();
        // SAFETY: the session is open, and both pointers are to live values.
        let code = unsafe { FwpmFilterGetByKey0(self.0, &GUID::from_u128(key), &mut filter) };
        // SAFETY: on success the filter and its text are one allocation, which is ours to free.
        Ok(unless(&ABSENT, check_code(code))?.map(|()| unsafe {
            let description = text_at((*filter).displayData.description);
            FwpmFreeMemory0((&raw mut filter).cast());
            description.to_string_lossy().into_owned()
        }))
    }

    pub(super) fn replace(self, sublayer: u128, old: &[u128], new: &[Filter]) -> io::Result<()> {
        let sublayer = GUID::from_u128(sublayer);
        // SAFETY: the session is open, and each key is borrowed for its call.
        unsafe {
            check_code(FwpmTransactionBegin0(self.0, 0))?;
            for &key in old {
                unless(&ABSENT, check_code(FwpmFilterDeleteByKey0(self.0, &GUID::from_u128(key))))?;
            }
            unless(&ABSENT, check_code(FwpmSubLayerDeleteByKey0(self.0, &sublayer)))?;
        }
        if !new.is_empty() {
            self.add_sublayer(sublayer)?;
        }
        new.iter().try_for_each(|filter| {
            self.add_filter(sublayer, filter, FWPM_FILTER_FLAG_PERSISTENT)
        })?;
        // SAFETY: the session is open.
        check_code(unsafe { FwpmTransactionCommit0(self.0) })
    }

    /// It names no provider, as one would have to be a service to keep it across a restart.
    fn add_sublayer(&self, key: GUID) -> io::Result<()> {
        let mut name = wide(NAME)?;
        let sublayer = FWPM_SUBLAYER0 {
            subLayerKey: key,
            displayData: FWPM_DISPLAY_DATA0 { name: name.as_mut_ptr(), description: null_mut() },
            flags: FWPM_SUBLAYER_FLAG_PERSISTENT,
            weight: SUBLAYER_WEIGHT,
            ..Default::default()
        };
        // SAFETY: the session is open, and `name` outlives the call.
        check_code(unsafe { FwpmSubLayerAdd0(self.0, &sublayer, null_mut()) })
    }

    fn add_filter(&self, sublayer: GUID, filter: &Filter, flags: u32) -> io::Result<()> {
        let user = filter.user_condition();
        let descriptor = user.as_ref().map(|(descriptor, _)| descriptor.to_bytes()).transpose()?;
        let mut aligned = Buffer::of(&descriptor.unwrap_or_default());
        let mut blob = FWP_BYTE_BLOB { size: aligned.size as u32, data: aligned.pointer() };
        let mut conditions = Vec::new();
        if let Some((_, applies_if_passed)) = user {
            let comparison = if applies_if_passed { FWP_MATCH_EQUAL } else { FWP_MATCH_NOT_EQUAL };
            let (kind, value) =
                (FWP_SECURITY_DESCRIPTOR_TYPE, FWP_CONDITION_VALUE0_0 { sd: &mut blob });
            conditions.push(condition(FWPM_CONDITION_ALE_USER_ID, comparison, kind, value));
        }
        let mut v4 =
            FWP_V4_ADDR_AND_MASK { addr: Ipv4Addr::new(127, 0, 0, 0).into(), mask: 0xFF << 24 };
        let mut v6 = FWP_BYTE_ARRAY16 { byteArray16: Ipv6Addr::LOCALHOST.octets() };
        conditions.extend(match &filter.verdict {
            Verdict::Block | Verdict::BlockUnlessOther { .. } => None,
            Verdict::BlockProtocol(number) => {
                let value = FWP_CONDITION_VALUE0_0 { uint8: *number };
                Some(condition(FWPM_CONDITION_IP_PROTOCOL, FWP_MATCH_EQUAL, FWP_UINT8, value))
            }
            Verdict::PermitLoopback(_) => {
                let value = FWP_CONDITION_VALUE0_0 { uint32: FWP_CONDITION_FLAG_IS_LOOPBACK };
                Some(condition(FWPM_CONDITION_FLAGS, FWP_MATCH_FLAGS_ALL_SET, FWP_UINT32, value))
            }
            Verdict::PermitLoopbackAddress(_) => {
                let (kind, value) = match filter.is_v6 {
                    true => {
                        (FWP_BYTE_ARRAY16_TYPE, FWP_CONDITION_VALUE0_0 { byteArray16: &mut v6 })
                    }
                    false => (FWP_V4_ADDR_MASK, FWP_CONDITION_VALUE0_0 { v4AddrMask: &mut v4 }),
                };
                Some(condition(FWPM_CONDITION_IP_REMOTE_ADDRESS, FWP_MATCH_EQUAL, kind, value))
            }
        });
        let (action, mut weight, ports) = match &filter.verdict {
            Verdict::PermitLoopback(ports) | Verdict::PermitLoopbackAddress(ports) => {
                (FWP_ACTION_PERMIT, PERMIT_WEIGHT, ports.ranges().collect())
            }
            &Verdict::BlockUnlessOther { only_port: Some(port) } => {
                (FWP_ACTION_BLOCK, BLOCK_WEIGHT, vec![PortRange { low: port, high: port }])
            }
            _ => (FWP_ACTION_BLOCK, BLOCK_WEIGHT, Vec::new()),
        };
        let port = |uint16| FWP_VALUE0 { r#type: FWP_UINT16, Anonymous: FWP_VALUE0_0 { uint16 } };
        let range = |ports: &PortRange| FWP_RANGE0 {
            valueLow: port(ports.low),
            valueHigh: port(ports.high),
        };
        let mut ranges: Vec<FWP_RANGE0> = ports.iter().map(range).collect();
        let listeners_port = match filter.layer {
            FilterLayer::Connect => FWPM_CONDITION_IP_REMOTE_PORT,
            FilterLayer::Accept | FilterLayer::Bind => FWPM_CONDITION_IP_LOCAL_PORT,
        };
        // Neighbouring conditions on one field are alternatives.
        conditions.extend(ranges.iter_mut().map(|range| {
            let value = FWP_CONDITION_VALUE0_0 { rangeValue: range };
            condition(listeners_port, FWP_MATCH_RANGE, FWP_RANGE_TYPE, value)
        }));
        let (mut name, mut description) = (wide(NAME)?, wide(filter.to_string())?);
        let filter = FWPM_FILTER0 {
            filterKey: GUID::from_u128(filter.key),
            displayData: FWPM_DISPLAY_DATA0 {
                name: name.as_mut_ptr(),
                description: description.as_mut_ptr(),
            },
            flags,
            layerKey: layer_key(filter),
            subLayerKey: sublayer,
            weight: FWP_VALUE0 {
                r#type: FWP_UINT64,
                Anonymous: FWP_VALUE0_0 { uint64: &mut weight },
            },
            numFilterConditions: conditions.len() as u32,
            filterCondition: conditions.as_mut_ptr(),
            action: FWPM_ACTION0 { r#type: action, ..Default::default() },
            ..Default::default()
        };
        // SAFETY: the filter points to the texts, `weight` and `conditions`, and those to `blob`,
        // `aligned`, `v4`, `v6` and `ranges`: all are locals that have not moved or grown since.
        check_code(unsafe { FwpmFilterAdd0(self.0, &filter, null_mut(), null_mut()) })
    }
}

fn condition(
    field: GUID,
    comparison: FWP_MATCH_TYPE,
    kind: FWP_DATA_TYPE,
    value: FWP_CONDITION_VALUE0_0,
) -> FWPM_FILTER_CONDITION0 {
    let value = FWP_CONDITION_VALUE0 { r#type: kind, Anonymous: value };
    FWPM_FILTER_CONDITION0 { fieldKey: field, matchType: comparison, conditionValue: value }
}

fn layer_key(filter: &Filter) -> GUID {
    match (filter.layer, filter.is_v6) {
        (FilterLayer::Connect, false) => FWPM_LAYER_ALE_AUTH_CONNECT_V4,
        (FilterLayer::Connect, true) => FWPM_LAYER_ALE_AUTH_CONNECT_V6,
        (FilterLayer::Accept, false) => FWPM_LAYER_ALE_AUTH_RECV_ACCEPT_V4,
        (FilterLayer::Accept, true) => FWPM_LAYER_ALE_AUTH_RECV_ACCEPT_V6,
        (FilterLayer::Bind, false) => FWPM_LAYER_ALE_RESOURCE_ASSIGNMENT_V4,
        (FilterLayer::Bind, true) => FWPM_LAYER_ALE_RESOURCE_ASSIGNMENT_V6,
    }
}
