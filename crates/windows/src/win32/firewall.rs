//! A rule of Windows Defender Firewall.

use std::io;

use windows::Win32::Foundation::{E_NOINTERFACE, E_NOTIMPL, REGDB_E_CLASSNOTREG, VARIANT_TRUE};
use windows::Win32::NetworkManagement::WindowsFirewall::{
    INetFwPolicy2, INetFwRule3, NET_FW_ACTION_BLOCK, NET_FW_IP_PROTOCOL_ANY,
    NET_FW_MODIFY_STATE_OK, NET_FW_PROFILE2_ALL, NET_FW_PROFILE2_DOMAIN, NET_FW_PROFILE2_PRIVATE,
    NET_FW_PROFILE2_PUBLIC, NET_FW_RULE_DIR_OUT, NetFwPolicy2, NetFwRule,
};
use windows::Win32::System::Com::{CLSCTX_INPROC_SERVER, CoCreateInstance};
use windows::core::{BSTR, HRESULT, Interface, Result};

use super::{error_of, in_apartment};
use crate::security::Sid;
use crate::setup::network::REMOTE_ADDRESSES;

const NO_SUCH_RULE: HRESULT = HRESULT::from_win32(2);
const SERVICE_IS_OFF: HRESULT = HRESULT::from_win32(1753);

/// A firewall that is off or replaced gives [`io::ErrorKind::Unsupported`].
fn with_policy<T: Send>(work: impl FnOnce(&INetFwPolicy2) -> Result<T> + Send) -> io::Result<T> {
    in_apartment(|| {
        // SAFETY: this thread is in an apartment, which the policy does not outlive.
        let policy = unsafe { CoCreateInstance(&NetFwPolicy2, None, CLSCTX_INPROC_SERVER) };
        policy.and_then(|policy| work(&policy)).map_err(|error| match error.code() {
            SERVICE_IS_OFF | E_NOINTERFACE | E_NOTIMPL | REGDB_E_CLASSNOTREG => io::Error::new(
                io::ErrorKind::Unsupported,
                "the firewall's service is not available",
            ),
            code => error_of(code.0),
        })
    })
}

fn find(policy: &INetFwPolicy2, name: &str) -> Result<Option<INetFwRule3>> {
    // SAFETY: the interface is borrowed, and so is the name.
    match unsafe { policy.Rules()?.Item(&name.into()) } {
        Err(error) if error.code() == NO_SUCH_RULE => Ok(None),
        found => found?.cast().map(Some),
    }
}

pub(super) fn rule(name: &str, account: &Sid) -> io::Result<Option<bool>> {
    with_policy(|policy| {
        let Some(rule) = find(policy, name)? else { return Ok(None) };
        // SAFETY: these only read properties of an interface that is held.
        Ok(Some(unsafe {
            rule.Enabled()?.as_bool()
                && rule.Action()? == NET_FW_ACTION_BLOCK
                && rule.Direction()? == NET_FW_RULE_DIR_OUT
                && rule.Protocol()? == NET_FW_IP_PROTOCOL_ANY.0
                && rule.Profiles()? == NET_FW_PROFILE2_ALL.0
                && rule.LocalUserAuthorizedList()?.to_string().contains(&format!(";{account})"))
        }))
    })
}

pub(super) fn set_rule(name: &str, account: Option<&Sid>) -> io::Result<()> {
    // SAFETY: this runs in the apartment, each interface is held while it is used, and the
    // callee copies each text.
    with_policy(|policy| unsafe {
        let (rules, title) = (policy.Rules()?, BSTR::from(name));
        if find(policy, name)?.is_some() {
            rules.Remove(&title)?;
        }
        let Some(account) = account else { return Ok(()) };
        let rule: INetFwRule3 = CoCreateInstance(&NetFwRule, None, CLSCTX_INPROC_SERVER)?;
        rule.SetName(&title)?;
        rule.SetDescription(&"Added by hedgerow setup, and removed by hedgerow uninstall".into())?;
        rule.SetDirection(NET_FW_RULE_DIR_OUT)?;
        rule.SetAction(NET_FW_ACTION_BLOCK)?;
        rule.SetProtocol(NET_FW_IP_PROTOCOL_ANY.0)?;
        rule.SetProfiles(NET_FW_PROFILE2_ALL.0)?;
        rule.SetRemoteAddresses(&REMOTE_ADDRESSES.into())?;
        rule.SetLocalUserAuthorizedList(&format!("O:LSD:(A;;CC;;;{account})").into())?;
        rule.SetEnabled(VARIANT_TRUE)?;
        rules.Add(&rule)
    })
}

pub(super) fn obeys_local_rules() -> io::Result<bool> {
    with_policy(|policy| {
        for profile in [NET_FW_PROFILE2_DOMAIN, NET_FW_PROFILE2_PRIVATE, NET_FW_PROFILE2_PUBLIC] {
            // SAFETY: this only reads a property of an interface that is held.
            if !unsafe { policy.get_FirewallEnabled(profile) }?.as_bool() {
                return Ok(false);
            }
        }
        // SAFETY: as above.
        Ok(unsafe { policy.LocalPolicyModifyState() }? == NET_FW_MODIFY_STATE_OK)
    })
}
