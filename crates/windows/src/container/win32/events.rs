//! Reading the refused file accesses out of a trace.

use std::io;
use std::path::Path;
use std::ptr::null;

use windows_sys::Win32::System::Diagnostics::Etw::{
    CloseTrace, EVENT_RECORD, EVENT_TRACE_LOGFILEW, OpenTraceW, PROCESS_TRACE_MODE_EVENT_RECORD,
    PROPERTY_DATA_DESCRIPTOR, ProcessTrace, TDH_CONTEXT,
};
use windows_sys::core::GUID;

use super::Library;
use crate::win32::{check, check_code, text_in, wide};

const KERNEL_GENERAL: GUID = GUID::from_u128(0xa68ca8b7_004f_d7b6_a698_07e2de0f1f5d);
const ACCESS_CHECK: u16 = 14;
/// In 16-bit units. No event is larger.
const LARGEST_FIELD: usize = 32_768;

type GetPropertySize = unsafe extern "system" fn(
    *const EVENT_RECORD,
    u32,
    *const TDH_CONTEXT,
    u32,
    *const PROPERTY_DATA_DESCRIPTOR,
    *mut u32,
) -> u32;
type GetProperty = unsafe extern "system" fn(
    *const EVENT_RECORD,
    u32,
    *const TDH_CONTEXT,
    u32,
    *const PROPERTY_DATA_DESCRIPTOR,
    u32,
    *mut u8,
) -> u32;

struct Reader<'a> {
    get_size: GetPropertySize,
    get: GetProperty,
    listener: &'a mut dyn FnMut(&str, u32),
}

/// Tells `listener` the kernel's name and the access mask of each refusal in `file`.
pub(in crate::container) fn read_refusals(
    file: &Path,
    listener: &mut dyn FnMut(&str, u32),
) -> io::Result<()> {
    // Not imported, as every other run would then load it.
    let library = Library::load("tdh.dll")?;
    // SAFETY: the types are the signatures in tdh.h.
    let (get_size, get) =
        unsafe { (library.function(c"TdhGetPropertySize")?, library.function(c"TdhGetProperty")?) };
    let (mut reader, mut name) = (Reader { get_size, get, listener }, wide(file)?);
    let mut log = EVENT_TRACE_LOGFILEW {
        LogFileName: name.as_mut_ptr(),
        Context: (&raw mut reader).cast(),
        ..Default::default()
    };
    log.Anonymous1.ProcessTraceMode = PROCESS_TRACE_MODE_EVENT_RECORD;
    log.Anonymous2.EventRecordCallback = Some(on_event);
    // SAFETY: `name` and `reader` outlive the trace's handle, and nothing else touches `reader`
    // meanwhile. For a file, `ProcessTrace` calls back on this thread and returns at the end.
    unsafe {
        let trace = OpenTraceW(&mut log);
        check((trace.Value != u64::MAX).into())?;
        let outcome = check_code(ProcessTrace(&trace, 1, null(), null()));
        CloseTrace(trace);
        outcome
    }
}

/// # Safety
/// `event` is one that `ProcessTrace` hands over, with a [`Reader`] as its context.
unsafe extern "system" fn on_event(event: *mut EVENT_RECORD) {
    // SAFETY: both are live for this call, and no other reference to the reader exists.
    let (event, reader) = unsafe { (&*event, &mut *(*event).UserContext.cast::<Reader>()) };
    let parts = |id: GUID| (id.data1, id.data2, id.data3, id.data4);
    let header = &event.EventHeader;
    if parts(header.ProviderId) != parts(KERNEL_GENERAL)
        || header.EventDescriptor.Id != ACCESS_CHECK
    {
        return;
    }
    // SAFETY: the event came from `ProcessTrace`.
    let field = |name| unsafe { reader.field(event, name) }.unwrap_or_default();
    if text_in(&field("ObjectType")) == "File"
        && let [low, high] = field("AccessMask")[..]
    {
        let object = text_in(&field("ObjectName"));
        (reader.listener)(&object.to_string_lossy(), u32::from(low) | u32::from(high) << 16);
    }
}

impl Reader<'_> {
    /// # Safety
    /// What `event` points to is as `ProcessTrace` left it.
    unsafe fn field(&self, event: &EVENT_RECORD, name: &str) -> io::Result<Vec<u16>> {
        let (name, mut size) = (wide(name)?, 0);
        let field = PROPERTY_DATA_DESCRIPTOR {
            PropertyName: name.as_ptr() as u64,
            ArrayIndex: u32::MAX,
            Reserved: 0,
        };
        // SAFETY: there is one descriptor, whose name is terminated, and `size` is a live local.
        check_code(unsafe { (self.get_size)(event, 0, null(), 1, &field, &mut size) })?;
        let mut value = vec![0_u16; (size as usize).div_ceil(2).min(LARGEST_FIELD)];
        let (size, place) = (size_of_val(&*value) as u32, value.as_mut_ptr().cast());
        // SAFETY: as above, and `value` has the size that is passed.
        check_code(unsafe { (self.get)(event, 0, null(), 1, &field, size, place) })?;
        Ok(value)
    }
}
