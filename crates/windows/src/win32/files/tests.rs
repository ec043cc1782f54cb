use std::cell::Cell;
use std::os::windows::fs::OpenOptionsExt;

use super::*;

fn scratch() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = dunce::canonicalize(folder.path()).unwrap();
    (folder, path)
}

#[test]
fn a_share_is_known_by_its_form_alone() {
    for path in [r"\\server.example\share\a", r"\\?\UNC\wsl.localhost\Debian\home"] {
        assert_eq!(Windows.volume(path.as_ref()).unwrap(), Volume::Remote);
    }
    assert_eq!(Windows.volume(&scratch().1).unwrap(), Volume::Suitable);
}

#[test]
fn an_object_keeps_its_identity_under_any_name() {
    let (_folder, top) = scratch();
    Windows.write(&top.join(r"a\file"), b"content").unwrap();
    let facts = |name| Windows.inspect(&top.join(name)).map(|(facts, _)| facts);
    let (folder, file) = (facts("a").unwrap(), facts(r"A\FILE").unwrap());
    assert_eq!((folder.shape, file.shape), (Shape::Folder, Shape::File));
    assert!(folder.identity != file.identity && !file.has_other_names());

    Windows.rename(&top.join("a"), &top.join("b")).unwrap();
    fs::hard_link(top.join(r"b\file"), top.join("other")).unwrap();
    assert_eq!(facts("b").unwrap().identity, folder.identity);
    assert!(
        facts("other")
            .is_ok_and(|other| other.identity == file.identity && other.has_other_names())
    );
    for absent in ["a", r"a\file", r"other\below"] {
        assert_eq!(facts(absent).unwrap_err().kind(), io::ErrorKind::NotFound, "{absent}");
    }
}

#[test]
fn a_hard_link_is_replaced_by_a_copy_of_the_same_age() {
    let (_folder, top) = scratch();
    let (stored, linked) = (top.join("stored"), top.join("linked"));
    let made = std::time::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    fs::write(&stored, "content").unwrap();
    File::options().write(true).open(&stored).unwrap().set_modified(made).unwrap();
    fs::hard_link(&stored, &linked).unwrap();
    Windows.replace_with_copy(&linked).unwrap();
    assert_eq!(linked.metadata().unwrap().modified().unwrap(), made);
    assert_eq!(fs::read(&linked).unwrap(), b"content");
    fs::write(&linked, "changed").unwrap();
    assert_eq!(fs::read(&stored).unwrap(), b"content");
    assert_eq!(Windows.list(&top).unwrap().len(), 2);
}

#[test]
fn a_write_outwaits_a_reader_that_shares_nothing() {
    let (_folder, top) = scratch();
    let file = top.join("record");
    Windows.write(&file, b"old").unwrap();
    let scanner = File::options().read(true).share_mode(0).open(&file).unwrap();
    let scanner = Cell::new(Some(scanner));
    fs::write(top.join("new"), b"new").unwrap();
    let replace = || fs::rename(top.join("new"), &file).inspect_err(|_| drop(scanner.take()));
    patiently(replace).unwrap();
    assert!(scanner.take().is_none(), "the first attempt must have failed");
    assert_eq!(Windows.read(&file).unwrap(), b"new");
}

#[test]
fn a_shared_lock_keeps_out_only_an_exclusive_one() {
    let (_folder, top) = scratch();
    let lock = |locking| Windows.lock(&top.join(r"locks\one"), locking);
    let shared = [lock(Locking::Shared).unwrap(), lock(Locking::Shared).unwrap()];
    assert_eq!(lock(Locking::IfFree).err().unwrap().kind(), io::ErrorKind::WouldBlock);
    drop(shared);
    assert!(lock(Locking::IfFree).is_ok());
}
