//! Only an archive with the pinned hash opens.

use std::fs;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roneo_stencil_db::{Archive, Assembler, Error, Lock, Operands, Search, StencilId};
use sha2::{Digest, Sha256};

#[test]
fn every_name_of_a_target_gives_the_one_archive() {
    let archive = Archive::find("aarch64").unwrap();
    assert!(Arc::ptr_eq(&archive, &Archive::find("arm64").unwrap()));
    assert_eq!(hex::encode(archive.sha256()), Lock::builtin().sha256("aarch64").unwrap());
    assert_eq!(Archive::find("native").unwrap().platform().isa, std::env::consts::ARCH);
    assert!(Archive::find("arch64").unwrap_err().to_string().contains("did you mean `aarch64`"));
    assert!(matches!(Archive::find("../aarch64"), Err(Error::Target(_))));
}

#[test]
fn a_given_directory_comes_before_a_shipped_one_and_both_are_checked() {
    let bytes = Archive::find("riscv32").unwrap().bytes().to_vec();
    let [given, shipped] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let find = || Search::new().directory(given.path()).shipped(shipped.path()).find("riscv32");
    let mut changed = bytes.clone();
    *changed.last_mut().unwrap() ^= 1;
    for folder in [&shipped, &given] {
        let path = folder.path().join("riscv32.a");
        fs::write(&path, &changed).unwrap();
        assert!(matches!(find(), Err(Error::WrongHash { path: blamed, .. }) if blamed == path));
        fs::write(&path, &bytes).unwrap();
        assert_eq!(find().unwrap().path(), path);
    }
    assert!(matches!(
        Search::new().directory(given.path().join("absent")).find("riscv32"),
        Err(Error::Io { .. })
    ));
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 36).unwrap();
    assert!(Archive::open(file.path(), &[]).unwrap_err().to_string().contains("larger than 256 MiB"));
}

/// A local lock can bless any bytes, so the reader must survive them.
#[test]
fn a_damaged_archive_with_a_matching_hash_never_panics() {
    let bytes = Archive::find("cortex-m7").unwrap().bytes().to_vec();
    let members = object::read::archive::ArchiveFile::parse(&*bytes).unwrap().members();
    let (start, size) =
        members.map(Result::unwrap).find(|member| member.name() == b"index.bin").unwrap().file_range();
    let (file, mut random, mut opened) =
        (tempfile::NamedTempFile::new().unwrap(), SmallRng::seed_from_u64(2), 0);
    let rounds = std::env::var("RONEO_FUZZ_CASES").map_or(200, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let mut damaged = bytes.clone();
        damaged[(start + random.random_range(0..size)) as usize] = random.random();
        damaged.truncate(if round % 10 == 0 { random.random_range(0..bytes.len()) } else { bytes.len() });
        fs::write(&file, &damaged).unwrap();
        let Ok(archive) = Archive::open(file.path(), &[&hex::encode(Sha256::digest(&damaged))]) else {
            continue;
        };
        opened += 1;
        let mut assembler = Assembler::new(&archive);
        (0..archive.stencil_count())
            .for_each(|stencil| _ = assembler.emit(StencilId(stencil), &Operands::default()));
        _ = assembler.finish(&[]);
    }
    assert!(0 < opened && opened < rounds, "{opened}");
}

#[test]
fn an_archive_that_lacks_one_of_our_ops_is_refused_by_name() {
    let mut bytes = Archive::find("cortex-m0").unwrap().bytes().to_vec();
    for at in 0..bytes.len() - 5 {
        // In the index, a name follows its length.
        if bytes[at..].starts_with(b"\x04tanh") {
            bytes[at + 4] = b'x';
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), &bytes).unwrap();
    let error = Archive::open(file.path(), &[&hex::encode(Sha256::digest(&bytes))]).unwrap_err();
    assert!(error.to_string().contains("it lacks the op `tanh`"), "{error}");
}
