//! The real file system.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::windows::fs::MetadataExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::{Component, Path, PathBuf, Prefix};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Wdk::Storage::FileSystem::{
    FILE_OPEN_FOR_BACKUP_INTENT, FILE_OPEN_REPARSE_POINT, NtOpenFile,
};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_CANT_ACCESS_FILE, ERROR_CANT_RESOLVE_FILENAME, ERROR_DELETE_PENDING,
    ERROR_DIRECTORY, ERROR_INVALID_NAME, ERROR_INVALID_PARAMETER, ERROR_NOT_READY,
    ERROR_SHARING_VIOLATION, STATUS_DELETE_PENDING,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, ExtendedFileIdType, FILE_ATTRIBUTE_DIRECTORY,
    FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_ID_128, FILE_ID_DESCRIPTOR, FILE_ID_DESCRIPTOR_0, FILE_ID_INFO, FILE_READ_ATTRIBUTES,
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FileIdInfo, GetDriveTypeW,
    GetFileInformationByHandle, GetFileInformationByHandleEx, GetFinalPathNameByHandleW,
    GetShortPathNameW, GetVolumeInformationW, GetVolumePathNameW, OpenFileById, READ_CONTROL,
    WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;
use windows_sys::Win32::System::SystemServices::FILE_PERSISTENT_ACLS;
use windows_sys::Win32::System::WindowsProgramming::DRIVE_REMOTE;

use super::{Windows, check, check_status, is_any_of, objects, owned, text_in, units, wide};
use crate::file_system::{
    Facts, FileSystem, Identity, Intent, Locking, Shape, Volume, folded, if_present,
};
use crate::security::{Descriptor, Sid};

const SHARING: u32 = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
const ITSELF: u32 = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
const MOST_RETIRED: u32 = 9;

/// Unlocked when dropped. Closing the file alone may take Windows a while to act on.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// `path` in the form that has no limit of length, and no special names such as `nul` or `a.`.
pub(crate) fn verbatim(path: &Path) -> PathBuf {
    let mut parts = path.components();
    let Some(Component::Prefix(prefix)) = parts.next() else { return path.to_owned() };
    let Prefix::Disk(letter) = prefix.kind() else { return path.to_owned() };
    let mut full = PathBuf::from(format!(r"\\?\{}:\", char::from(letter)));
    full.extend(parts);
    full
}

/// The 8.3 form of `path`, as far as its volume keeps such names.
pub(crate) fn short_path(path: &Path) -> io::Result<PathBuf> {
    let long = wide(verbatim(path))?;
    // SAFETY: the name is terminated, and the buffer has the size that is passed.
    path_from(|buffer, size| unsafe { GetShortPathNameW(long.as_ptr(), buffer, size) })
}

fn final_path(object: impl AsHandle) -> io::Result<PathBuf> {
    let handle = object.as_handle().as_raw_handle();
    // SAFETY: `object` keeps the handle open, and the buffer has the size that is passed.
    path_from(|buffer, size| unsafe { GetFinalPathNameByHandleW(handle, buffer, size, 0) })
}

/// `None` for a pipe or a console, where asking for a name could block.
pub(crate) fn final_path_of_a_file(object: impl AsHandle) -> Option<PathBuf> {
    use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_DISK, GetFileType};
    // SAFETY: `object` keeps the handle open.
    let kind = unsafe { GetFileType(object.as_handle().as_raw_handle()) };
    (kind == FILE_TYPE_DISK).then(|| final_path(object).ok())?
}

/// For calls that return a length, or the size that they need, or zero.
fn path_from(fill: impl Fn(*mut u16, u32) -> u32) -> io::Result<PathBuf> {
    let mut buffer = vec![0; 512];
    loop {
        match fill(buffer.as_mut_ptr(), buffer.len() as u32) as usize {
            0 => return Err(io::Error::last_os_error()),
            needed if needed >= buffer.len() => buffer.resize(needed + 1, 0),
            _ => return Ok(dunce::simplified(text_in(&buffer).as_ref()).to_owned()),
        }
    }
}

/// Sorts Windows' many ways of failing into the two that a walk goes on from.
fn classified(error: io::Error) -> io::Error {
    let absent = [
        ERROR_CANT_RESOLVE_FILENAME,
        ERROR_DELETE_PENDING,
        ERROR_DIRECTORY,
        ERROR_INVALID_NAME,
        ERROR_NOT_READY,
    ];
    if is_any_of(&error, &absent) {
        io::Error::new(io::ErrorKind::NotFound, error)
    } else if is_any_of(&error, &[ERROR_SHARING_VIOLATION, ERROR_CANT_ACCESS_FILE]) {
        io::Error::new(io::ErrorKind::PermissionDenied, error)
    } else {
        error
    }
}

/// Outwaits the virus scanners and indexers that hold any new file for a moment.
fn patiently(change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    for pause in [1, 10, 30, 100, 300, 600].map(Duration::from_millis) {
        match change() {
            Err(error) if is_any_of(&error, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]) => {
                std::thread::sleep(pause);
            }
            outcome => return outcome,
        }
    }
    change()
}

/// Moves a program out of the way, since one that is running can be renamed but not replaced.
/// It is deleted now or, if it is running, when its successor retires.
fn retire(program: &Path) -> io::Result<()> {
    let names =
        (1..=MOST_RETIRED).map(|number| program.with_added_extension(format!("old-{number}")));
    let free: Vec<PathBuf> =
        names.filter(|name| if_present(fs::remove_file(name)).is_ok()).collect();
    let aside = free.first().ok_or(io::ErrorKind::ExecutableFileBusy)?;
    if_present(patiently(|| fs::rename(program, aside)))?;
    let _ = fs::remove_file(aside);
    Ok(())
}

/// Opens `path` itself, for overlapped use, provided that no link leads to it. `CreateFileW`
/// would ask for more than `access`, and so fail where only an owner's rights are left.
pub(super) fn open_exactly(path: &Path, access: u32) -> io::Result<File> {
    let path = verbatim(path);
    let nt_path =
        units(&path).strip_prefix(&*units(r"\\?\")).map(|rest| [&units(r"\??\"), rest].concat());
    let nt_path = nt_path
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is on no local drive"))?;
    let (mut handle, mut outcome) = (null_mut(), IO_STATUS_BLOCK::default());
    let options = FILE_OPEN_REPARSE_POINT | FILE_OPEN_FOR_BACKUP_INTENT;
    // SAFETY: `name` is borrowed for the call, and the other pointers are to live locals.
    let status = objects::with_name(nt_path, |name| unsafe {
        NtOpenFile(&mut handle, access, name, &mut outcome, SHARING, options)
    })?;
    if status == STATUS_DELETE_PENDING {
        return Err(io::ErrorKind::NotFound.into());
    }
    check_status(status).map_err(classified)?;
    // SAFETY: the call succeeded, so the handle is new.
    let file = File::from(unsafe { owned(handle) }?);
    if folded(&verbatim(&final_path(&file)?)) != folded(&path) {
        return Err(io::Error::new(io::ErrorKind::NotFound, "it lies behind a link"));
    }
    Ok(file)
}

fn identity(object: &File) -> io::Result<Identity> {
    let mut found = FILE_ID_INFO::default();
    let (place, size) = ((&raw mut found).cast(), size_of::<FILE_ID_INFO>() as u32);
    // SAFETY: `object` keeps the handle open, and `found` is the structure of this class.
    check(unsafe {
        GetFileInformationByHandleEx(object.as_raw_handle(), FileIdInfo, place, size)
    })?;
    let file = u128::from_le_bytes(found.FileId.Identifier);
    Ok(Identity { volume: found.VolumeSerialNumber, file: [file as u64, (file >> 64) as u64] })
}

impl FileSystem for Windows {
    type Object = File;
    type Lock = Lock;

    fn open(&self, path: &Path, intent: Intent) -> io::Result<File> {
        let more = match intent {
            Intent::Inspect => 0,
            Intent::Edit => WRITE_DAC,
            Intent::Own => WRITE_DAC | WRITE_OWNER,
        };
        open_exactly(path, READ_CONTROL | FILE_READ_ATTRIBUTES | more)
    }

    fn facts(&self, object: &File) -> io::Result<Facts> {
        let metadata = object.metadata()?;
        let has = |attribute| metadata.file_attributes() & attribute != 0;
        let shape = match has(FILE_ATTRIBUTE_DIRECTORY) {
            _ if metadata.is_symlink() => Shape::Link,
            true if has(FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS) => Shape::Placeholder,
            true => Shape::Folder,
            false => Shape::File,
        };
        let mut found = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: `object` keeps the handle open, and the pointer is to a live local.
        check(unsafe { GetFileInformationByHandle(object.as_raw_handle(), &mut found) })?;
        let names = if shape == Shape::File { found.nNumberOfLinks } else { 1 };
        // FAT has only the older, shorter identity.
        let identity = identity(object).unwrap_or(Identity {
            volume: found.dwVolumeSerialNumber.into(),
            file: [u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow), 0],
        });
        Ok(Facts { identity, shape, names })
    }

    fn descriptor(&self, object: &File) -> io::Result<Descriptor> {
        objects::descriptor(object)
    }

    fn set_dacl(&self, object: &File, descriptor: &Descriptor) -> io::Result<()> {
        objects::set_dacl(object, descriptor)
    }

    fn set_owner(&self, object: &File, owner: &Sid) -> io::Result<()> {
        objects::set_owner(object, owner)
    }

    fn locate(&self, former: &Path, wanted: Identity) -> io::Result<PathBuf> {
        let on_its_volume = |folder: &Path| {
            let hint = self.open(folder, Intent::Inspect).ok()?;
            (identity(&hint).ok()?.volume == wanted.volume).then_some(hint)
        };
        let hint = former.ancestors().find_map(on_its_volume).ok_or(io::ErrorKind::NotFound)?;
        let [low, high] = wanted.file.map(u128::from);
        let id = FILE_ID_128 { Identifier: (high << 64 | low).to_le_bytes() };
        let id = FILE_ID_DESCRIPTOR {
            dwSize: size_of::<FILE_ID_DESCRIPTOR>() as u32,
            Type: ExtendedFileIdType,
            Anonymous: FILE_ID_DESCRIPTOR_0 { ExtendedFileId: id },
        };
        // SAFETY: `hint` keeps its handle open, `id` is a live local, and the result is new.
        let found = unsafe {
            owned(OpenFileById(
                hint.as_raw_handle(),
                &id,
                FILE_READ_ATTRIBUTES,
                SHARING,
                null(),
                ITSELF,
            ))
        };
        match found {
            // How NTFS says that no file has this identity any more.
            Err(error) if is_any_of(&error, &[ERROR_INVALID_PARAMETER]) => {
                Err(io::ErrorKind::NotFound.into())
            }
            found => final_path(found.map_err(classified)?),
        }
    }

    fn volume(&self, path: &Path) -> io::Result<Volume> {
        // By its form first, since asking an unreachable server takes minutes.
        if let Some(Component::Prefix(prefix)) = path.components().next()
            && matches!(prefix.kind(), Prefix::UNC(..) | Prefix::VerbatimUNC(..))
        {
            return Ok(Volume::Remote);
        }
        let name = wide(dunce::simplified(path))?;
        let mut top = vec![0; name.len() + 1];
        // SAFETY: the name is terminated, and the buffer has the size that is passed.
        check(unsafe { GetVolumePathNameW(name.as_ptr(), top.as_mut_ptr(), top.len() as u32) })?;
        // SAFETY: the call above left a terminated name in `top`.
        if unsafe { GetDriveTypeW(top.as_ptr()) } == DRIVE_REMOTE {
            return Ok(Volume::Remote);
        }
        let (mut flags, none) = (0, null_mut());
        // SAFETY: `top` is terminated, `flags` is a live local, and the other outputs are optional.
        check(unsafe {
            GetVolumeInformationW(
                top.as_ptr(),
                null_mut(),
                0,
                none,
                none,
                &mut flags,
                null_mut(),
                0,
            )
        })?;
        Ok(if flags & FILE_PERSISTENT_ACLS == 0 { Volume::WithoutAcls } else { Volume::Suitable })
    }

    fn own_folder(&self) -> io::Result<PathBuf> {
        let program = dunce::canonicalize(std::env::current_exe()?)?;
        Ok(program.parent().unwrap_or(&program).to_owned())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let entries = fs::read_dir(verbatim(folder)).map_err(classified)?;
        entries.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let folder = verbatim(path.parent().unwrap_or(path));
        fs::create_dir_all(&folder)?;
        // By the standard library's calls, whose rename also replaces a file that is being read.
        let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        let mut name = file.into_temp_path();
        if path.extension().is_some_and(|extension| extension == "exe") {
            retire(path)?;
        }
        patiently(|| fs::rename(&name, path))?;
        name.disable_cleanup(true);
        Ok(())
    }

    fn replace_with_copy(&self, path: &Path) -> io::Result<()> {
        let (expected, path) = (self.facts(&self.open(path, Intent::Inspect)?)?, verbatim(path));
        let mut original = File::open(&path)?;
        let folder = path.parent().unwrap_or(&path);
        let mut copy = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        // A command may have put a link in the way since. With the copy open in it, the folder
        // can no longer be moved.
        if self.facts(&original)?.identity != expected.identity
            || folded(&verbatim(&final_path(copy.as_file())?)) != folded(copy.path())
        {
            return Err(io::ErrorKind::NotFound.into());
        }
        io::copy(&mut original, copy.as_file_mut())?;
        // Build tools and Python's compiled files go by this.
        copy.as_file().set_modified(original.metadata()?.modified()?)?;
        drop(original);
        fs::rename(copy.path(), &path)?;
        copy.disable_cleanup(true);
        Ok(())
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        patiently(|| fs::rename(verbatim(from), verbatim(to)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let is_folder = path.symlink_metadata()?.is_dir();
        patiently(|| if is_folder { fs::remove_dir(path) } else { fs::remove_file(path) })
    }

    fn lock(&self, path: &Path, locking: Locking) -> io::Result<Lock> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        match locking {
            Locking::Shared => file.lock_shared()?,
            Locking::Exclusive => file.lock()?,
            Locking::IfFree => file.try_lock()?,
        }
        Ok(Lock(file))
    }
}

#[cfg(test)]
mod tests;
