//! Filters of the Windows Filtering Platform.

use std::io;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{FWP_E_FILTER_NOT_FOUND, FWP_E_SUBLAYER_NOT_FOUND, HANDLE};
use windows_sys::Win32::NetworkManagement::WindowsFilteringPlatform::*;
use windows_sys::Win32::System::Rpc::RPC_C_AUTHN_WINNT;
use windows_sys::core::GUID;

use super::{Buffer, check_code, text_at, unless, wide};
use crate::security::{Ace, Descriptor, inherit};
use crate::setup::network::{Filter, Layer, Verdict};

const NAME: &str = "Hedgerow sandbox";
/// The heaviest, since a hard permit in a heavier sublayer would beat the blocks.
const SUBLAYER_WEIGHT: u16 = u16::MAX;
const BLOCK_WEIGHT: u8 = 1;
const PERMIT_WEIGHT: u8 = 2;
const ABSENT: [u32; 2] =
    [FWP_E_FILTER_NOT_FOUND.cast_unsigned(), FWP_E_SUBLAYER_NOT_FOUND.cast_unsigned()];

/// A session. Dropping it aborts a transaction that was not committed.
pub(super) struct Engine(HANDLE);

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: the session is open, and nothing uses it afterwards.
        unsafe { FwpmEngineClose0(self.0) };
    }
}

impl Engine {
    pub(super) fn open() -> io::Result<Self> {
        let mut engine = null_mut();
        // SAFETY: the null pointers are optional, and `engine` is a live local.
        check_code(unsafe {
            FwpmEngineOpen0(null(), RPC_C_AUTHN_WINNT, null(), null(), &mut engine)
        })?;
        Ok(Self(engine))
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
        new.iter().try_for_each(|filter| self.add_filter(sublayer, filter))?;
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

    fn add_filter(&self, sublayer: GUID, filter: &Filter) -> io::Result<()> {
        let matching = Ace::allow(&filter.account, FWP_ACTRL_MATCH_FILTER, inherit::NONE);
        let descriptor =
            Descriptor { dacl: Some(vec![matching]), ..Descriptor::default() }.to_bytes()?;
        let mut aligned = Buffer::of(&descriptor);
        let mut account = FWP_BYTE_BLOB { size: descriptor.len() as u32, data: aligned.pointer() };
        let value = FWP_CONDITION_VALUE0_0 { sd: &mut account };
        let mut conditions = vec![condition(
            FWPM_CONDITION_ALE_USER_ID,
            FWP_MATCH_EQUAL,
            FWP_SECURITY_DESCRIPTOR_TYPE,
            value,
        )];
        let mut ranges = Vec::new();
        let (action, weight) = match &filter.verdict {
            Verdict::Block => (FWP_ACTION_BLOCK, BLOCK_WEIGHT),
            Verdict::BlockProtocol(number) => {
                let value = FWP_CONDITION_VALUE0_0 { uint8: *number };
                conditions.push(condition(
                    FWPM_CONDITION_IP_PROTOCOL,
                    FWP_MATCH_EQUAL,
                    FWP_UINT8,
                    value,
                ));
                (FWP_ACTION_BLOCK, BLOCK_WEIGHT)
            }
            Verdict::PermitLoopback(ports) => {
                let value = FWP_CONDITION_VALUE0_0 { uint32: FWP_CONDITION_FLAG_IS_LOOPBACK };
                conditions.push(condition(
                    FWPM_CONDITION_FLAGS,
                    FWP_MATCH_FLAGS_ALL_SET,
                    FWP_UINT32,
                    value,
                ));
                let port =
                    |uint16| FWP_VALUE0 { r#type: FWP_UINT16, Anonymous: FWP_VALUE0_0 { uint16 } };
                ranges.extend(ports.ranges().map(|range| FWP_RANGE0 {
                    valueLow: port(range.low),
                    valueHigh: port(range.high),
                }));
                (FWP_ACTION_PERMIT, PERMIT_WEIGHT)
            }
        };
        let listeners_port = match filter.layer {
            Layer::Connect => FWPM_CONDITION_IP_REMOTE_PORT,
            Layer::Accept | Layer::Bind => FWPM_CONDITION_IP_LOCAL_PORT,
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
            flags: FWPM_FILTER_FLAG_PERSISTENT,
            layerKey: layer_key(filter),
            subLayerKey: sublayer,
            weight: FWP_VALUE0 { r#type: FWP_UINT8, Anonymous: FWP_VALUE0_0 { uint8: weight } },
            numFilterConditions: conditions.len() as u32,
            filterCondition: conditions.as_mut_ptr(),
            action: FWPM_ACTION0 { r#type: action, ..Default::default() },
            ..Default::default()
        };
        // SAFETY: the filter points to the texts and `conditions`, and those to `account`,
        // `aligned` and `ranges`: all are locals that have not moved or grown since.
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
        (Layer::Connect, false) => FWPM_LAYER_ALE_AUTH_CONNECT_V4,
        (Layer::Connect, true) => FWPM_LAYER_ALE_AUTH_CONNECT_V6,
        (Layer::Accept, false) => FWPM_LAYER_ALE_AUTH_RECV_ACCEPT_V4,
        (Layer::Accept, true) => FWPM_LAYER_ALE_AUTH_RECV_ACCEPT_V6,
        (Layer::Bind, false) => FWPM_LAYER_ALE_RESOURCE_ASSIGNMENT_V4,
        (Layer::Bind, true) => FWPM_LAYER_ALE_RESOURCE_ASSIGNMENT_V6,
    }
}
