//! The image file.

use std::fs;

use roneo_runner::{Contents, Image, Platform, Port, Role};
use roneo_types::DType;

use crate::support::{FIRST, assert_error, try_edited};

#[test]
fn the_bytes_are_those_that_the_manual_describes() {
    let platform = Platform {
        target: "t".into(),
        isa: "arm".into(),
        features: vec!["v7".into()],
        word_bytes: 4,
        thumb: true,
        archive_hash: [0xaa; 32],
        elf_machine: 40,
        elf_flags: 0x0500_0000,
        elf_attributes: vec![0xee],
    };
    let contents = Contents {
        platform: platform.into(),
        text: vec![0x70, 0x47, 9],
        code_bytes: 2,
        load_align: 4,
        frame_bytes: 32,
        frame_align: 16,
        stack_bytes: 8,
        ports: vec![Port::new("k", Role::Param, DType::F32, &[2], 16)],
        initial_offset: 16,
        initial: vec![0, 0, 0x80, 0x3f, 0, 0, 0, 0],
        structure: vec![0x55],
        failures: Vec::new(),
    };
    let rest = "04000000 01000000 02000000 20000000 10000000 08000000 10000000 04000000 28000000 00000005 \
        03000000 704709  06000000 61726d207637  04000000 0000803f \
        15000000 02090001 10000000 08000000 01000000 02000000 6b  01000000 74  20000000";
    let rest =
        hex::decode(format!("{rest}{} 01000000ee 0100000055", "aa".repeat(32)).replace(' ', "")).unwrap();
    let header = [1, 20 + rest.len() as u32, crc32fast::hash(&rest)].map(u32::to_le_bytes).concat();
    let (file, image) = ([b"RONEOIMG", &header[..], &rest].concat(), Image::new(contents).unwrap());
    assert_eq!(image.to_bytes(), file);
    assert_eq!(Image::from_bytes(&file).unwrap(), image);
}

#[test]
fn every_cut_and_every_changed_bit_is_refused() {
    let file = FIRST.to_bytes();
    for length in 8..file.len() {
        assert_error(Image::from_bytes(&file[..length]), "cut short");
    }
    assert_error(Image::from_bytes(&[&file[..], &[0]].concat()), "added to");
    for bit in 0..8 * file.len() {
        let mut changed = file.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        let expected = ["not a Roneo image", "not a Roneo image", "format version", "should have"];
        assert_error(Image::from_bytes(&changed), expected.get(bit / 32).unwrap_or(&"checksum"));
    }
}

#[test]
fn parts_that_do_not_fit_together_are_refused() {
    let refused = |edit: fn(&mut Contents), fault| {
        assert_error(try_edited(&FIRST, |contents, _| edit(contents)), fault)
    };
    refused(|contents| contents.ports[4].offset = 96, "outside the frame");
    refused(|contents| contents.ports[4].offset = 50, "misaligned");
    refused(|contents| contents.ports[2].shape = vec![2], "overlaps");
    refused(|contents| contents.ports[4].shape = vec![u32::MAX; 9], "too large");
    refused(|contents| contents.ports[4].borrowed = true, "cannot be borrowed");
    refused(|contents| contents.ports[3].name = "gain".into(), "two params are named \"gain\"");
    refused(|contents| contents.initial_offset = 90, "initial values");
    refused(|contents| contents.load_align = 8192, "load alignment");
    refused(|contents| contents.code_bytes += 1, "longer than its section");
}

#[test]
fn files_keep_the_image_and_errors_name_the_path() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("first é.img"), folder.path().join("link"));
    fs::write(&path, "old").unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    FIRST.save(&link).unwrap();
    assert_eq!(Image::open(&path).unwrap(), *FIRST);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    assert_error(Image::open(folder.path().join("absent")), "absent");
    assert_error(FIRST.save(folder.path().join("absent/file")), "absent");

    fs::File::create(&path).unwrap().set_len(1 << 36).unwrap();
    assert_error(Image::open(&path), "not a Roneo image");
}
